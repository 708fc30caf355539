//! The software GPU's options, and the environment that passes them on.

use std::num::NonZeroU16;
use std::process::Command;

use clap::Args;
use consan_isa::Target;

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
        // It would make the runtime load another target's code.
        command.env_remove("HSA_OVERRIDE_GFX_VERSION");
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
