//! `consan sim`.

use std::ffi::OsString;

use clap::Args;
use consan_isa::Target;

use crate::error::Error;
use crate::launch::{HeldSignals, Launch, SimOptions};
use crate::options::{Jobs, Program};
use crate::status::Status;
use crate::terminal;

/// Run a program on the software GPU, uninstrumented
#[derive(Debug, Args)]
#[command(override_usage = "consan sim [OPTIONS] <TARGET> -- <PROGRAM>...")]
#[command(mut_arg("words", |words| words.required(false).required_unless_present("sim_device")))]
pub struct Sim {
    /// Such as gfx942 or gfx1151; with --sim-device it may be left out
    target: OsString,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    options: SimOptions,
    #[command(flatten)]
    program: Program,
}

impl Sim {
    pub fn execute(mut self) -> Result<Status, Error> {
        let signals = HeldSignals::hold();
        let target = self.target()?;
        let mut launch = Launch::uninstrumented(self.program.command())?;
        launch.simulate(target, &self.options, self.jobs)?;
        let outcome = launch.run(&signals)?;
        outcome.messages.remarks.iter().chain(&outcome.messages.faults).for_each(terminal::say);
        outcome.messages.failures.iter().for_each(|failure| terminal::say(format_args!("error: {failure}")));
        Ok(if outcome.messages.failures.is_empty() { outcome.status } else { Status::FAILED })
    }

    fn target(&mut self) -> Result<Target, Error> {
        let word = self.target.to_string_lossy();
        match self.options.sim_device {
            Some(card) if !word.starts_with("gfx") => {
                self.program.words.insert(0, self.target.clone());
                Ok(card.target)
            }
            _ if self.program.words.is_empty() => Err(Error::Usage("name a program after the target".into())),
            _ => self.options.named_target(&word),
        }
    }
}
