//! The software GPU's options, and the environment that passes them on.

use std::env;
use std::num::NonZeroU16;
use std::process::Command;

use clap::{Args, value_parser};
use consan_isa::Target;

use super::cards::Card;
use super::device;
use crate::error::Error;
use crate::options::Jobs;

/// As many as the largest machines have, when their cards are partitioned.
const MOST_GPUS: i64 = 64;

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Software GPU")]
pub struct SimOptions {
    /// Take every liberty that hardware may take, and stop on a register used before its wait
    #[arg(long)]
    pub strict: bool,
    /// Choose the order in which waves interleave
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Set the number of compute units
    #[arg(long, value_name = "N")]
    pub sim_cus: Option<NonZeroU16>,
    /// Set the number of GPUs
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=MOST_GPUS))]
    pub sim_gpus: Option<u8>,
    /// Run on the software GPU, with this card's target, name, PCI id, memory and compute units
    #[arg(long, value_name = "NAME", ignore_case = true)]
    pub sim_device: Option<Card>,
}

impl SimOptions {
    /// It must be the card's, if there is one.
    pub fn named_target(&self, name: &str) -> Result<Target, Error> {
        let target = device::parse_target(name)?;
        match self.sim_device.filter(|card| card.target != target) {
            Some(card) => {
                Err(Error::Usage(format!("--sim-device {} is a {}, not a {target}", card.option, card.target)))
            }
            None => Ok(target),
        }
    }

    pub(super) fn configure(&self, command: &mut Command, target: Target, jobs: Jobs, log_path: &str) {
        command.env("CONSAN_SIM_LOG", log_path).env("CONSAN_SIM_TARGET", target.to_string());
        hide_hardware(command);
        if device::needs_xnack(command.get_program(), target) {
            command.env("HSA_XNACK", "1");
        }
        let card = self.sim_device;
        let units = self.sim_cus.map(NonZeroU16::get).or(card.map(|card| card.compute_units));
        let settings = [
            ("CONSAN_SIM_STRICT", self.strict.then(|| "1".to_owned())),
            ("CONSAN_SIM_SEED", self.seed.map(|seed| seed.to_string())),
            ("CONSAN_SIM_CUS", units.map(|count| count.to_string())),
            ("CONSAN_SIM_GPUS", self.sim_gpus.map(|count| count.to_string())),
            ("CONSAN_SIM_NAME", card.map(|card| card.name.to_owned())),
            ("CONSAN_SIM_PCI_ID", card.map(|card| card.pci_id.to_string())),
            ("CONSAN_SIM_VRAM", card.map(|card| (card.memory_gibibytes << 30).to_string())),
            ("CONSAN_SIM_INTEGRATED", card.map(|card| u8::from(card.is_integrated).to_string())),
            ("CONSAN_SIM_JOBS", Some(jobs.count().to_string())),
        ];
        for (name, value) in settings {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }
}

/// What consan inherits describes the machine's own GPUs. What the program sets for its children is left alone.
fn hide_hardware(command: &mut Command) {
    /// Beginnings of names. These choose among devices, rename their target, or put a model in the driver's place.
    const REMOVED: [&str; 6] = [
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "HSA_OVERRIDE_GFX_VERSION",
        "HSA_MODEL_",
    ];
    for (name, _) in env::vars_os() {
        if REMOVED.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            command.env_remove(name);
        }
    }
    // Under WSL the runtime would load another driver's library.
    command.env("HSA_ENABLE_DXG_DETECTION", "0");
    // The profiler needs hardware.
    command.env("HSA_TOOLS_DISABLE_REGISTER", "1").env("ROCPROFILER_REGISTER_ENABLED", "0");
}
