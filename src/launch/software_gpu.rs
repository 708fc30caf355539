//! The software GPU's options, and the environment that passes them on.

use std::env;
use std::num::NonZeroU16;
use std::process::Command;

use clap::Args;
use consan_isa::Target;

use super::device;
use crate::options::Jobs;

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
}

impl SimOptions {
    pub(super) fn configure(&self, command: &mut Command, target: Target, jobs: Jobs, log_path: &str) {
        command.env("CONSAN_SIM_LOG", log_path).env("CONSAN_SIM_TARGET", target.to_string());
        hide_hardware(command);
        if device::needs_xnack(command.get_program(), target) {
            command.env("HSA_XNACK", "1");
        }
        let settings = [
            ("CONSAN_SIM_STRICT", self.strict.then(|| "1".to_owned())),
            ("CONSAN_SIM_SEED", self.seed.map(|seed| seed.to_string())),
            ("CONSAN_SIM_CUS", self.sim_cus.map(|count| count.to_string())),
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
