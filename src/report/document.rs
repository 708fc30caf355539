//! The report as a whole, field by field as in JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Add;
use std::path::Path;

use consan_replay::MOST_FINDINGS;
use serde::{Deserialize, Serialize};

use super::finding::{Check, Finding, Position, first_check};
use super::source::{relative, spellings};
use crate::error::Error;
use crate::status::Status;

/// It grows when a field is removed or changes its meaning.
pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub verdict: Verdict,
    pub exit_status: Status,
    /// `None` if this command ran no program.
    pub program_status: Option<Status>,
    pub reasons: Vec<String>,
    /// Those that ran.
    #[serde(default = "first_checks")]
    pub checks: BTreeSet<Check>,
    /// Several are separated by commas.
    pub target: Option<String>,
    pub dispatches: u64,
    pub coverage: Coverage,
    pub findings: Vec<Finding>,
    pub suppressed: Vec<Finding>,
    pub unmatched_suppressions: Vec<String>,
    pub notices: Vec<String>,
    pub denies_warnings: bool,
    pub kernels: Vec<Kernel>,
    pub capture: Capture,
    pub shard: Option<Shard>,
    /// Equal for reports on the same traces with the same selection.
    pub analysis: Option<String>,
}

fn first_checks() -> BTreeSet<Check> {
    [first_check()].into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Clean,
    Race,
    Empty,
    Incomplete,
    #[default]
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub sites: u64,
    pub instrumented: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub symbol: String,
    pub target: String,
    /// Tells apart kernels that share a symbol.
    pub code: String,
    pub dispatches: u64,
    pub sites: u64,
    pub instrumented: u64,
    /// How many were checked: one for each lane and address.
    pub accesses: u64,
}

/// What was recorded, what was left out, and what went wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    pub checks_global: bool,
    /// Set by `--record-only`.
    pub is_unanalysed: bool,
    pub hooked_processes: u64,
    /// They used the GPU without the hook.
    pub escaped_processes: u64,
    /// Dispatches of kernels that do not use the checked memory.
    pub nothing_to_check: u64,
    /// How many dispatches each filter left out, by its option.
    pub left_out: BTreeMap<String, u64>,
    /// Set by `--workgroups`.
    pub filters_workgroups: bool,
    pub ranks: BTreeSet<u32>,
    /// Why something that was selected went unchecked.
    pub gaps: BTreeSet<String>,
    /// Why consan could not do its job.
    pub failures: BTreeSet<String>,
    /// Worth telling, but with no bearing on the verdict.
    pub remarks: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
    /// [`Finding::position`] by id. It stands apart so that findings do not depend on the order of the traces.
    pub examples: BTreeMap<String, Position>,
}

impl Capture {
    pub(super) fn leave_out(&mut self, option: &str, dispatches: u64) {
        if dispatches > 0 {
            let total = self.left_out.entry(option.to_owned()).or_default();
            *total = total.saturating_add(dispatches);
        }
    }

    pub fn add_size_limit(&mut self) {
        self.gaps.insert("recording stopped at --max-trace-size".into());
    }

    pub(super) fn add_cut(&mut self, kernel: &str) {
        self.gaps.insert(format!("the record of a dispatch of `{kernel}` stops before its end"));
    }
}

/// Of different traces.
impl Add for Capture {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.checks_global &= other.checks_global;
        self.hooked_processes = self.hooked_processes.saturating_add(other.hooked_processes);
        self.escaped_processes = self.escaped_processes.saturating_add(other.escaped_processes);
        self.nothing_to_check = self.nothing_to_check.saturating_add(other.nothing_to_check);
        other.left_out.iter().for_each(|(option, &dispatches)| self.leave_out(option, dispatches));
        self.filters_workgroups |= other.filters_workgroups;
        self.ranks.extend(other.ranks);
        self.gaps.extend(other.gaps);
        self.failures.extend(other.failures);
        self.remarks.extend(other.remarks);
        self
    }
}

impl Report {
    pub fn new() -> Self {
        Self { schema: SCHEMA, ..Self::default() }
    }

    /// For a command that ended before it had anything to judge.
    pub fn of_error(error: &Error) -> Self {
        let mut report = Self { exit_status: error.status(), reasons: vec![error.to_string()], ..Self::new() };
        report.capture.failures.insert(error.to_string());
        report
    }

    pub fn accesses(&self) -> u64 {
        self.kernels.iter().fold(0, |sum, kernel| sum.saturating_add(kernel.accesses))
    }

    /// Unites equal kernels and equal findings, sorts them, and works out the totals.
    pub(super) fn consolidate(&mut self) {
        self.kernels.sort_by(|a, b| (&a.name, &a.code).cmp(&(&b.name, &b.code)));
        self.kernels.dedup_by(|next, kept| {
            let is_same = next.code == kept.code;
            if is_same {
                kept.dispatches = kept.dispatches.saturating_add(next.dispatches);
                kept.accesses = kept.accesses.saturating_add(next.accesses);
            }
            is_same
        });
        let total = |of: fn(&Kernel) -> u64| self.kernels.iter().map(of).fold(0, u64::saturating_add);
        self.dispatches = total(|kernel| kernel.dispatches);
        self.coverage =
            Coverage { sites: total(|kernel| kernel.sites), instrumented: total(|kernel| kernel.instrumented) };
        let targets: BTreeSet<_> =
            self.kernels.iter().map(|kernel| kernel.target.as_str()).filter(|target| !target.is_empty()).collect();
        if !targets.is_empty() {
            self.target = Some(Vec::from_iter(targets).join(","));
        }
        unite(&mut self.findings);
    }

    /// Makes the paths beneath `root` relative to it.
    pub fn relativise(&mut self, root: &Path) {
        let roots = spellings(root);
        let relativise = |file: &mut String| *file = relative(file, &roots).to_owned();
        for finding in self.findings.iter_mut().chain(&mut self.suppressed) {
            finding.frames_mut().for_each(|frame| relativise(&mut frame.file));
            finding.cures.iter_mut().for_each(|cure| relativise(&mut cure.file));
        }
    }
}

/// Leaves one finding for each id, the gravest first and then in source order. What the program expects of one launch
/// does not excuse another.
fn unite(findings: &mut Vec<Finding>) {
    findings.sort_by(|a, b| (&a.id, a.is_expected(), a.precedence()).cmp(&(&b.id, b.is_expected(), b.precedence())));
    findings.dedup_by(|next, kept| next.id == kept.id && absorb(kept, next));
    // The whole is large if any shard is, and replay folds alike, so merged shards equal the whole.
    if findings.len() > MOST_FINDINGS || findings.iter().any(|finding| finding.includes_copies) {
        findings.sort_by_cached_key(|finding| {
            let mut offsets = Vec::from_iter(finding.accesses.iter().map(|access| access.site.offset));
            offsets.sort_unstable();
            let rank = (finding.severity, finding.cause, finding.memory);
            (finding.source_id().to_owned(), finding.is_expected(), rank, offsets, finding.precedence())
        });
        findings.dedup_by(|next, kept| next.source_id() == kept.source_id() && absorb(kept, next));
        findings.iter_mut().for_each(|finding| finding.includes_copies = true);
    }
    findings.sort_by_cached_key(|finding| {
        let sites = || finding.accesses.iter().map(|access| &access.site);
        let lines = Vec::from_iter(sites().map(|site| site.frames.last().map(|frame| frame.line)));
        (finding.severity, finding.kernel.clone(), lines, Vec::from_iter(sites().map(|site| site.offset)))
    });
}

/// Returns whether it did.
fn absorb(kept: &mut Finding, other: &mut Finding) -> bool {
    if kept.is_expected() != other.is_expected() {
        return false;
    }
    kept.count = kept.count.saturating_add(other.count);
    kept.includes_copies |= other.includes_copies;
    kept.ranks.append(&mut other.ranks);
    kept.labels.add(std::mem::take(&mut other.labels));
    kept.suppressed_by = kept.suppressed_by.take().or(other.suppressed_by.take());
    true
}
