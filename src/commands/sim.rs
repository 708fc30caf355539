//! `consan sim`.

use clap::Args;

use crate::error::Error;
use crate::launch::{HeldSignals, Launch, SimOptions, device};
use crate::options::{Jobs, Program};
use crate::status::Status;
use crate::terminal;

/// Run a program on the software GPU, uninstrumented
#[derive(Debug, Args)]
#[command(override_usage = "consan sim [OPTIONS] <TARGET> -- <PROGRAM>...")]
pub struct Sim {
    /// Such as gfx942 or gfx1151
    target: String,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    options: SimOptions,
    #[command(flatten)]
    program: Program,
}

impl Sim {
    pub fn execute(self) -> Result<Status, Error> {
        let signals = HeldSignals::hold();
        let target = device::parse_target(&self.target)?;
        let mut launch = Launch::uninstrumented(self.program.command())?;
        launch.simulate(target, &self.options, self.jobs)?;
        let outcome = launch.run(&signals)?;
        outcome.messages.remarks.iter().chain(&outcome.messages.faults).for_each(terminal::say);
        outcome.messages.failures.iter().for_each(|failure| terminal::say(format_args!("error: {failure}")));
        Ok(if outcome.messages.failures.is_empty() { outcome.status } else { Status::FAILED })
    }
}
