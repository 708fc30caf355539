//! What a hint may know besides its finding.

use std::collections::BTreeSet;

use consan_replay::Diagnosis;
use consan_trace::table::SiteId;

use crate::report::finding::{Finding, Site};

pub struct Context<'a> {
    pub diagnosis: &'a Diagnosis,
    /// Describes the sites that the diagnosis names.
    pub site: &'a dyn Fn(SiteId) -> Site,
    /// The finding's missing wait, for so many operations outstanding.
    pub wait: &'a dyn Fn(u32) -> String,
    /// Whether anything in the kernel acquires.
    pub synchronises: bool,
    pub siblings: &'a Siblings,
}

/// What is known of the kernel's other findings.
#[derive(Default)]
pub struct Siblings {
    /// The offsets of the stores that race with themselves.
    contended: BTreeSet<i64>,
}

impl Siblings {
    pub fn new(findings: &[Finding]) -> Self {
        let contended = findings.iter().filter_map(|finding| match &finding.accesses[..] {
            [one, other] if one.site.offset == other.site.offset => Some(one.site.offset),
            _ => None,
        });
        Self { contended: contended.collect() }
    }

    pub fn is_contended(&self, site: &Site) -> bool {
        self.contended.contains(&site.offset)
    }
}
