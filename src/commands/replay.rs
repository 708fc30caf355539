//! `consan replay`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::Args;
use consan_trace::Checks;

use crate::error::Error;
use crate::launch::TraceFile;
use crate::options::{Jobs, KernelFilters, LibraryFilters, checks};
use crate::output::Files;
use crate::publish::Publisher;
use crate::report::{Selection, assemble};
use crate::status::Status;

/// Analyse stored traces as one; needs no GPU, ROCm or program
#[derive(Debug, Args)]
pub struct Replay {
    /// Traces that `consan run` wrote
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// Any of races, bounds, uninit, barriers, streams and lanes, or all [default: those that were recorded for]
    #[arg(long, value_name = "LIST", value_parser = checks)]
    check: Option<Checks>,
    /// Analyse as if each kernel's Nth barrier (one-based, by address) were absent, and report only what that adds
    #[arg(long, value_name = "N")]
    drop_barrier: Option<NonZeroU32>,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    kernels: KernelFilters,
    #[command(flatten)]
    libraries: LibraryFilters,
    /// Analyse one of N disjoint parts (zero-based), for `consan merge`
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(u32, u32)>,
    #[command(flatten)]
    publisher: Publisher,
    /// Turn 89 into 0, and 0 into 88
    #[arg(long)]
    expect_race: bool,
}

impl Replay {
    pub fn execute(self) -> Result<Status, Error> {
        let Self { traces, check, drop_barrier, jobs, kernels, libraries, shard, mut publisher, expect_race } = self;
        publisher.policy.expects_race = expect_race;
        publisher.check_paths(Files { inputs: traces.clone(), ..Files::default() })?;
        // Each lock costs a descriptor, and a cluster's traces can outnumber those.
        let _locks: Vec<_> = traces.iter().take(256).map(|path| TraceFile::hold_for_reading(path)).collect();
        let selection =
            Selection { checks: check, kernels, libraries, drop_barrier, shard, jobs, skips_analysis: false };
        publisher.publish(&publisher.console(), || assemble(&traces, &selection))
    }
}

fn shard(text: &str) -> Result<(u32, u32), &'static str> {
    let parts =
        text.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
    parts.filter(|(index, count)| index < count).ok_or("write I/N with I from 0 to N - 1, as in 0/4")
}
