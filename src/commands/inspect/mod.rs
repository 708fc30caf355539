//! `consan inspect`: what `run` would make of a file's kernels, or what a trace holds.

mod code;
mod input;
mod kernel;
mod trace;

use std::fmt::Display;
use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use consan_isa::Target;
use consan_trace::Trace;
use serde::Serialize;

use self::input::Input;
use crate::error::Error;
use crate::options::{CheckedMemory, Jobs, KernelFilters, output_path};
use crate::status::Status;
use crate::terminal::{Console, printable};

const SCHEMA: u32 = 1;

/// List the kernels, sites and coverage of a code object, bundle, executable or library, or summarise a trace
#[derive(Debug, Args)]
pub struct Inspect {
    /// Files that hold GPU code, or one trace
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only the code for this target
    #[arg(long)]
    target: Option<String>,
    #[command(flatten)]
    memory: CheckedMemory,
    /// List each site
    #[arg(long)]
    sites: bool,
    /// Write each rewritten kernel into this folder, as a code object
    #[arg(long, value_name = "DIR", value_parser = output_path())]
    dump: Option<PathBuf>,
    /// Write the result as JSON
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    json: Option<PathBuf>,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    kernels: KernelFilters,
}

impl Inspect {
    pub fn execute(self) -> Result<Status, Error> {
        let inputs: Result<Vec<_>, _> = self.files.iter().map(|path| Input::open(path)).collect();
        if let Some(json) = &self.json
            && inputs.iter().flatten().any(|input| input.is_at(json))
        {
            return Err(Error::Usage(format!("--json would overwrite {}, which is being inspected", json.display())));
        }
        let result = inputs.and_then(|inputs| match inputs.iter().find(|input| Trace::has_magic(input.bytes())) {
            None => code::inspect(&self, &inputs),
            Some(input) if inputs.len() == 1 => trace::inspect(&self, input),
            Some(input) => Err(Error::Usage(format!("{} is a trace: inspect it alone", input.path.display()))),
        });
        if let Err(error) = &result {
            // The first error is the one to report, even if the file cannot be replaced.
            let _ = self.write_json(error.status(), &serde_json::json!({ "error": error.to_string() }));
        }
        result
    }

    fn is_filtered(&self) -> bool {
        !self.kernels.kernel.is_empty() || !self.kernels.skip_kernel.is_empty()
    }

    /// Not parsed by clap, since an unsupported target is no usage error.
    fn target(&self) -> Result<Option<Target>, Error> {
        self.target.as_deref().map(str::parse::<Target>).transpose().map_err(|error| Error::Failed(error.to_string()))
    }

    fn write_json(&self, status: Status, body: &impl Serialize) -> Result<Status, Error> {
        #[derive(Serialize)]
        struct Document<T> {
            schema: u32,
            exit_status: Status,
            #[serde(flatten)]
            body: T,
        }
        let write = |path: &Path| {
            if let Some(folder) = path.parent() {
                fs::create_dir_all(folder)?;
            }
            let mut file = BufWriter::new(fs::File::create(path)?);
            serde_json::to_writer_pretty(&mut file, &Document { schema: SCHEMA, exit_status: status, body })?;
            writeln!(file).and_then(|()| file.flush())
        };
        self.json.iter().try_for_each(|path| write(path).map_err(Error::file("write", path)))?;
        Ok(status)
    }
}

/// Lines for stdout.
#[derive(Default)]
struct Listing(String);

impl Listing {
    fn line(&mut self, line: impl Display) {
        self.0 += &printable(&line.to_string());
        self.0.push('\n');
    }

    fn print(self) -> Result<(), Error> {
        Console::Stdout.print(&self.0)
    }
}
