//! What `inspect` says about one kernel, whether it comes from a file or from a trace.

use std::fmt;
use std::ops::AddAssign;

use consan_trace::table::{self, KernelTable, SiteId, SiteKind};
use serde::Serialize;

use super::options::Listing;
use crate::report::describe;
use crate::report::english::{counted, grouped};

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Coverage {
    pub sites: u64,
    pub instrumented: u64,
}

impl From<table::Coverage> for Coverage {
    fn from(coverage: table::Coverage) -> Self {
        Self { sites: coverage.sites.into(), instrumented: coverage.instrumented.into() }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} instrumented", grouped(self.instrumented), counted(self.sites, "site"))
    }
}

impl AddAssign for Coverage {
    fn add_assign(&mut self, other: Self) {
        self.sites += other.sites;
        self.instrumented += other.instrumented;
    }
}

#[derive(Debug, Default, Serialize)]
pub struct KernelSummary {
    pub name: String,
    pub demangled: String,
    pub target: String,
    pub file: String,
    #[serde(flatten)]
    pub coverage: Coverage,
    /// Why the kernel runs unchanged, and so unchecked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatches: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_list: Option<Vec<SiteSummary>>,
}

#[derive(Debug, Serialize)]
pub struct SiteSummary {
    offset: i64,
    kind: &'static str,
    instruction: String,
    /// In the user's own code.
    file: Option<String>,
    line: Option<u32>,
}

impl KernelSummary {
    pub fn of_table(table: &KernelTable, lists_sites: bool) -> Self {
        Self {
            name: table.name.clone(),
            demangled: table.demangled.clone(),
            target: table.target.clone(),
            coverage: table.coverage.into(),
            site_list: lists_sites
                .then(|| (0..table.sites.len() as u32).map(|id| SiteSummary::new(table, SiteId(id))).collect()),
            ..Self::default()
        }
    }

    pub fn is_complete(&self) -> bool {
        self.problem.is_none() && self.coverage.instrumented == self.coverage.sites
    }

    pub fn list(&self, listing: &mut Listing) {
        let Self { target, demangled, coverage: Coverage { sites, instrumented }, .. } = self;
        let dispatches = self.dispatches.map(|count| format!("{:>16}  ", counted(count, "dispatch")));
        let sites = format!("{instrumented}/{sites} sites");
        listing.line(format_args!("  {target:<7} {sites:>15}  {}{demangled}", dispatches.unwrap_or_default()));
        if let Some(problem) = &self.problem {
            listing.line(format_args!("    not rewritten: {problem}"));
        }
        for SiteSummary { offset, kind, instruction, file, line } in self.site_list.iter().flatten() {
            let offset = format!("{}{:#x}", if *offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
            let place = file.as_ref().zip(*line).map(|(file, line)| format!("{file}:{line}")).unwrap_or_default();
            listing.line(format!("    {offset:>9}  {kind:<12}  {instruction:<40}  {place}").trim_end());
        }
    }
}

impl SiteSummary {
    fn new(table: &KernelTable, id: SiteId) -> Self {
        let site = describe::site(table, id);
        let frame = site.own_frame();
        Self {
            offset: site.offset,
            kind: match table.sites[id.index()].kind {
                SiteKind::Access => "access",
                SiteKind::Barrier => "barrier",
                SiteKind::BarrierWait => "barrier-wait",
                SiteKind::GridBarrier => "grid-barrier",
                SiteKind::Opaque | SiteKind::Point => "opaque",
            },
            instruction: site.instruction.clone(),
            file: frame.map(|frame| frame.file.clone()),
            line: frame.map(|frame| frame.line),
        }
    }
}
