//! `consan inspect`.

use std::path::PathBuf;

use clap::Args;

use crate::error::Error;
use crate::options::output_path;
use crate::status::Status;

/// List the kernels, sites and coverage of a code object, bundle, executable or library, or summarise a trace
#[derive(Debug, Args)]
pub struct Inspect {
    file: PathBuf,
    /// Write the result as JSON
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    json: Option<PathBuf>,
}

impl Inspect {
    pub fn execute(self) -> Result<Status, Error> {
        Err(Error::content(&self.file, "this build cannot inspect files"))
    }
}
