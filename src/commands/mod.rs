//! One file for each command.

mod doctor;
mod inspect;
mod manuals;
mod merge;
mod replay;
mod run;
mod sim;

use clap::Subcommand;

use crate::error::Error;
use crate::status::Status;

#[derive(Debug, Subcommand)]
pub enum Command {
    Run(Box<run::Run>),
    Replay(replay::Replay),
    Merge(merge::Merge),
    Inspect(inspect::Inspect),
    Sim(sim::Sim),
    Doctor(Box<doctor::Doctor>),
    Manuals(manuals::Manuals),
}

impl Command {
    /// `root` describes the whole command line.
    pub fn execute(self, root: clap::Command) -> Result<Status, Error> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Replay(command) => command.execute(),
            Self::Merge(command) => command.execute(),
            Self::Inspect(options) => inspect::execute(&options),
            Self::Sim(command) => command.execute(),
            Self::Doctor(command) => command.execute(),
            Self::Manuals(command) => command.execute(root),
        }
    }
}
