//! Rewrites and checks every kernel of some files, as the recorder would at its first dispatch.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::atomic::{AtomicU64, Ordering};

use consan_instrument::object::{CodeObject, Image, Kernel, ObjectError, demangle};
use consan_instrument::{Options, Outcome, rewrite};
use consan_isa::Target;
use consan_trace::request::KernelFilter;
use rayon::prelude::*;
use serde::Serialize;

use super::input::Input;
use super::kernel::{Coverage, KernelSummary};
use super::options::{Inspect, Listing};
use crate::error::Error;
use crate::report::english::counted;
use crate::status::Status;
use crate::terminal::{Progress, say};

/// Code objects are worked on in batches of about this size, which bounds memory.
const BATCH_BYTES: u64 = 64 << 20;
/// Leaves room in a file name for the target and two numbers.
const MAX_DUMP_NAME: usize = 160;

#[derive(Default, Serialize)]
struct Inventory {
    coverage: Coverage,
    targets: BTreeMap<String, Totals>,
    /// Code for these was left out.
    unsupported_targets: BTreeSet<String>,
    kernels: Vec<KernelSummary>,
}

#[derive(Default, Serialize)]
struct Totals {
    kernels: u64,
    /// Kernels that would make a run incomplete.
    incomplete: u64,
    #[serde(flatten)]
    coverage: Coverage,
}

struct Job<'a> {
    /// Among all the selected code objects.
    index: usize,
    input: &'a Input,
    image: Image<'a>,
    /// What generic code is rewritten for.
    target: Target,
}

pub fn inspect(options: &Inspect, inputs: &[Input]) -> Result<Status, Error> {
    let filter = options.kernels.compile()?;
    let mut inventory = Inventory::default();
    let jobs = select(options, inputs, &mut inventory.unsupported_targets)?;
    if let Some(folder) = &options.dump {
        fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
    }

    let threads = rayon::ThreadPoolBuilder::new().num_threads(options.jobs.count().get()).build();
    let threads = threads.map_err(|error| Error::Failed(format!("cannot start threads: {error}")))?;
    let done = AtomicU64::new(0);
    let mut heading = String::new();
    for batch in batches(&jobs) {
        let progress = Progress::new("code objects inspected");
        let work = |job: &Job| {
            let kernels = job.kernels(options, &filter);
            progress.show(done.fetch_add(1, Ordering::Relaxed) + 1, jobs.len() as u64);
            kernels
        };
        // Collected in order, so that the same damage is reported first each time.
        let results: Vec<_> = threads.install(|| batch.par_iter().map(work).collect());
        drop(progress);
        batch.iter().for_each(|job| job.input.release_pages());
        let mut listing = Listing::default();
        for kernel in results.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
            if kernel.file != heading {
                heading.clone_from(&kernel.file);
                listing.line(&heading);
            }
            kernel.list(&mut listing);
            inventory.count(&kernel);
            inventory.kernels.extend(options.json.is_some().then_some(kernel));
        }
        listing.print(options)?;
    }
    inventory.totals().print(options)?;

    let status = if inventory.targets.is_empty() {
        say(if options.is_filtered() { "the kernel filters matched nothing" } else { "the code holds no kernel" });
        Status::EMPTY
    } else if inventory.targets.values().any(|totals| totals.incomplete > 0) {
        Status::INCOMPLETE
    } else {
        Status::CLEAN
    };
    options.write_json(status, &inventory)
}

/// The code objects for `--target`, or else for every supported target. Never none.
fn select<'a>(
    options: &Inspect,
    inputs: &'a [Input],
    unsupported: &mut BTreeSet<String>,
) -> Result<Vec<Job<'a>>, Error> {
    let wanted = options.target()?;
    let mut jobs = Vec::new();
    let mut present = BTreeSet::new();
    let mut refusal = None;
    for input in inputs {
        for image in input.images().map_err(|error| unreadable(input, error))? {
            present.insert(image.processor().to_owned());
            match image.target() {
                Ok(own) if options.selects(image.processor()) => {
                    jobs.push(Job { index: jobs.len(), input, image, target: wanted.unwrap_or(own) });
                }
                Err(error) if wanted.is_none() => {
                    unsupported.insert(image.processor().to_owned());
                    refusal.get_or_insert(Error::content(&input.path, error));
                }
                _ => {}
            }
        }
        input.release_pages();
    }
    if !jobs.is_empty() {
        return Ok(jobs);
    }
    Err(refusal.unwrap_or_else(|| match &options.target {
        Some(target) if !present.is_empty() => {
            Error::Failed(format!("there is no code for {target}, only for {}", Vec::from_iter(present).join(", ")))
        }
        _ => Error::content(inputs[0].named_path(), "its bundles hold no AMD GPU code"),
    }))
}

fn unreadable(input: &Input, error: ObjectError) -> Error {
    match error {
        ObjectError::NotCodeObject => Error::content(&input.path, format!("not a consan trace, and {error}")),
        error => Error::content(&input.path, error),
    }
}

fn batches<'a>(jobs: &'a [Job<'a>]) -> impl Iterator<Item = &'a [Job<'a>]> {
    let mut bytes = 0;
    jobs.chunk_by(move |last, next| {
        bytes += last.image.size();
        let fits = bytes + next.image.size() <= BATCH_BYTES;
        if !fits {
            bytes = 0;
        }
        fits
    })
}

impl Job<'_> {
    fn kernels(&self, options: &Inspect, filter: &KernelFilter) -> Result<Vec<KernelSummary>, Error> {
        let bytes = self.image.load().map_err(|error| self.damaged(error))?;
        let object = CodeObject::parse(&bytes).and_then(|object| object.loaded_on(self.target.name()));
        let object = object.map_err(|error| self.damaged(error))?;
        (object.kernels().par_iter().enumerate())
            .filter(|(_, kernel)| !options.is_filtered() || filter.selects(&kernel.name, &demangle(&kernel.name)))
            .map(|(index, kernel)| self.kernel(options, &object, kernel, index))
            .collect()
    }

    fn kernel(
        &self,
        options: &Inspect,
        object: &CodeObject,
        kernel: &Kernel,
        index: usize,
    ) -> Result<KernelSummary, Error> {
        let metadata = object.metadata(kernel).map_err(|error| self.damaged(error))?;
        let launch = Options {
            checks_global: options.memory.checks_global(),
            checks_barriers: false,
            load_base: 0,
            ticket_counter: 0,
            private_bytes: 0,
            workgroup_size: metadata.max_workgroup_size,
            is_cooperative: false,
            has_layers: false,
        };
        let summary = match rewrite(object, kernel, &launch) {
            Ok(Outcome::NothingToCheck(table)) => KernelSummary::of_table(&table, options.sites),
            Ok(Outcome::Cloned(clone)) => {
                let name = format!("{}.{}.{}-{index}.co", file_name(&kernel.name), self.image.processor(), self.index);
                let path = options.dump.as_ref().map(|folder| folder.join(name));
                path.iter().try_for_each(|path| fs::write(path, &clone.elf).map_err(Error::file("write", path)))?;
                let dump = path.map(|path| path.display().to_string());
                KernelSummary { dump, ..KernelSummary::of_table(&clone.table, options.sites) }
            }
            Err(error) => KernelSummary {
                name: kernel.name.clone(),
                demangled: demangle(&kernel.name),
                coverage: error.coverage().into(),
                problem: Some(error.to_string()),
                ..KernelSummary::default()
            },
        };
        Ok(KernelSummary {
            file: self.input.named_path().display().to_string(),
            target: self.image.processor().to_owned(),
            ..summary
        })
    }

    fn damaged(&self, error: ObjectError) -> Error {
        Error::content(&self.input.path, format!("in code for {}: {error}", self.image.processor()))
    }
}

/// A symbol may hold any byte and have any length.
fn file_name(symbol: &str) -> String {
    symbol.chars().take(MAX_DUMP_NAME).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

impl Inventory {
    fn count(&mut self, kernel: &KernelSummary) {
        let totals = self.targets.entry(kernel.target.clone()).or_default();
        totals.kernels += 1;
        totals.incomplete += u64::from(!kernel.is_complete());
        totals.coverage += kernel.coverage;
        self.coverage += kernel.coverage;
    }

    fn totals(&self) -> Listing {
        let mut listing = Listing::default();
        for (target, Totals { kernels, incomplete, coverage }) in &self.targets {
            let kernels = counted(*kernels, "kernel");
            let mut line = format!("{target}: {kernels}, {coverage}");
            if *incomplete > 0 {
                line += &format!("; {} cannot be fully checked", counted(*incomplete, "kernel"));
            }
            listing.line(line);
        }
        if !self.unsupported_targets.is_empty() {
            let names = Vec::from_iter(self.unsupported_targets.iter().map(String::as_str)).join(", ");
            listing.line(format_args!("not supported, and left out: {names}"));
        }
        listing
    }
}
