//! One file for each command.

mod inspect;

use clap::Subcommand;

use crate::error::Error;
use crate::status::Status;

#[derive(Debug, Subcommand)]
pub enum Command {
    Inspect(inspect::Inspect),
}

impl Command {
    pub fn execute(self) -> Result<Status, Error> {
        match self {
            Self::Inspect(command) => command.execute(),
        }
    }
}
