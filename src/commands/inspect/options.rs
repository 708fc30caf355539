//! The options of `consan inspect`, and the outputs that they name.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use clap::Args;
use consan_isa::Target;
use serde::Serialize;

use crate::error::Error;
use crate::options::{CheckedMemory, Jobs, KernelFilters, output_path};
use crate::output;
use crate::report::format::json;
use crate::status::Status;
use crate::terminal::{Console, printable};

const SCHEMA: u32 = 1;

/// List the kernels, sites and coverage of a code object, bundle, executable or library, or summarise a trace
#[derive(Debug, Args)]
pub struct Inspect {
    /// Files that hold GPU code, or one trace
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Only the code that loads on this target
    #[arg(long)]
    pub target: Option<String>,
    #[command(flatten)]
    pub memory: CheckedMemory,
    /// List each site
    #[arg(long)]
    pub sites: bool,
    /// Write each rewritten kernel into this folder, as a code object
    #[arg(long, value_name = "DIR", value_parser = output_path())]
    pub dump: Option<PathBuf>,
    /// Write the result as JSON
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub jobs: Jobs,
    #[command(flatten)]
    pub kernels: KernelFilters,
}

impl Inspect {
    pub fn is_filtered(&self) -> bool {
        !self.kernels.kernel.is_empty() || !self.kernels.skip_kernel.is_empty()
    }

    /// Not parsed by clap, since an unsupported target is no usage error.
    pub fn target(&self) -> Result<Option<Target>, Error> {
        self.target.as_deref().map(str::parse::<Target>).transpose().map_err(|error| Error::Failed(error.to_string()))
    }

    /// A processor also selects the generic code that loads on it.
    pub fn selects(&self, built_for: &str) -> bool {
        self.target.as_deref().and_then(|id| id.split(':').next()).is_none_or(|name| {
            name == built_for
                || name.parse().is_ok_and(|target: Target| target.name() == name && target.loads(built_for))
        })
    }

    pub fn write_json(&self, status: Status, body: &impl Serialize) -> Result<Status, Error> {
        #[derive(Serialize)]
        struct Document<T> {
            schema: u32,
            exit_status: Status,
            #[serde(flatten)]
            body: T,
        }
        if let Some(path) = &self.json {
            path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::file("write", path))?;
            output::write(path, &json::pretty(&Document { schema: SCHEMA, exit_status: status, body }))?;
        }
        Ok(status)
    }
}

/// Lines for the console.
#[derive(Default)]
pub struct Listing(String);

impl Listing {
    pub fn line(&mut self, line: impl Display) {
        self.0 += &printable(&line.to_string());
        self.0.push('\n');
    }

    pub fn print(self, options: &Inspect) -> Result<(), Error> {
        Console::beside(&options.json).print(&self.0)
    }
}
