//! Where the source orders the lanes of a wave. `__syncwarp` leaves no instruction, so only the text shows it.

use std::ops::Range;

use consan_trace::table::{KernelTable, SiteId, SiteKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::source::{Location, ScopeId, SourceMap};
use crate::plan::{may_reach, writes};
use crate::words::Memory;

/// Parts of the names of `__syncwarp` and of the usual wrappers, without case or underscores.
const FENCE_NAMES: [&str; 10] = [
    "syncwarp",
    "syncwave",
    "warpsync",
    "wavesync",
    "warpbarrier",
    "wavebarrier",
    "warpfence",
    "wavefence",
    "amdgcnfence",
    "subgroupbarrier",
];
/// It stops the scheduler, but says nothing of memory.
const BARE_WAVE_BARRIER: &str = "__builtin_amdgcn_wave_barrier";
/// rocPRIM fences its own exchanges, in source that a trace does not hold.
const FENCED_LIBRARY: &str = "/include/rocprim/";

pub struct WaveFences {
    /// Empty if the source shows no fence.
    sites: FxHashMap<SiteId, FencedSite>,
    of_library: FxHashSet<SiteId>,
}

/// Where an access lies among the fences of its *root*: the function, not inlined, that holds it. They are numbered
/// in the order of the source.
pub struct FencedSite {
    /// Shared by the compiler's copies of one read, or of one write.
    pub place: usize,
    root: usize,
    fences_before: usize,
    fences_in_root: usize,
    /// The loops around it, outermost first, each with the fences in it.
    loops: Vec<(ScopeId, Range<usize>)>,
}

impl FencedSite {
    /// Whether a wave that goes from here to `next` passes a fence. `is_repeated` says if it has been there since its last.
    pub fn has_fence_before(&self, next: &Self, is_repeated: bool) -> bool {
        if self.root != next.root {
            return self.fences_before < self.fences_in_root || next.fences_before > 0;
        }
        // Between two fences the compiler may put accesses in any order, so there only a repeat shows a new pass.
        if self.fences_before < next.fences_before || self.fences_before == next.fences_before && !is_repeated {
            return self.fences_before < next.fences_before;
        }
        let innermost = self.loops.iter().zip(&next.loops).take_while(|(own, other)| own.0 == other.0).last();
        innermost.is_some_and(|((_, fences), _)| self.fences_before < fences.end || fences.start < next.fences_before)
    }
}

impl WaveFences {
    pub fn new(table: &KernelTable) -> Self {
        let is_of_library =
            |site: &SiteId| table.sites[site.index()].frames.iter().any(|it| it.file.contains(FENCED_LIBRARY));
        let all = || (0..table.sites.len() as u32).map(SiteId);
        Self { sites: fenced_sites(table), of_library: all().filter(is_of_library).collect() }
    }

    pub fn site(&self, site: SiteId) -> Option<&FencedSite> {
        self.sites.get(&site)
    }

    pub fn is_fenced_by_library(&self, site: SiteId) -> bool {
        self.of_library.contains(&site)
    }
}

fn fenced_sites(table: &KernelTable) -> FxHashMap<SiteId, FencedSite> {
    // The compiler drops every barrier of a kernel whose workgroups are one wave at most.
    let lacks_barriers = table.sites.iter().all(|site| site.kind != SiteKind::Barrier);
    let is_fence = |name: &str| names_fence(name) || lacks_barriers && name.starts_with("__syncthreads");
    let mut map = SourceMap::new(table);
    let mut roots: Vec<(&str, Vec<Location>)> = Vec::new();
    let mut seen = FxHashSet::default();
    for frames in table.sites.iter().map(|site| &site.frames) {
        let Some(root) = frames.last() else { continue };
        let index = roots.iter().position(|(name, _)| *name == root.function).unwrap_or_else(|| {
            roots.push((&root.function, Vec::new()));
            roots.len() - 1
        });
        for (depth, frame) in frames.iter().enumerate() {
            if seen.insert((&frame.function, &frames[depth + 1..])) {
                roots[index].1.extend(map.calls(&frames[depth..], &is_fence));
            }
        }
    }
    if roots.iter().all(|(_, fences)| fences.is_empty()) {
        return FxHashMap::default();
    }
    roots.iter_mut().for_each(|(_, fences)| fences.sort_by(|left, right| left.key.cmp(&right.key)));

    let accesses = table.runs.iter().flat_map(|run| run.accesses()).filter(|access| may_reach(access, Memory::Lds));
    let fenced = accesses.filter_map(|access| {
        let name = map.root(access.site);
        let root = roots.iter().position(|&(own, _)| Some(own) == name)?;
        let id = map.locate(access.site, name)?;
        let (location, fences) = (map.location(id), &roots[root].1);
        let fences_before = fences.partition_point(|fence| fence.key < location.key);
        let fences_in = |scope: &ScopeId| {
            let holds = |fence: &Location| fence.scopes.contains(scope);
            let range = fences.iter().position(holds).zip(fences.iter().rposition(holds));
            (*scope, range.map_or(fences_before..fences_before, |(first, last)| first..last + 1))
        };
        let site = FencedSite {
            place: 2 * id + usize::from(writes(access)),
            root,
            fences_before,
            fences_in_root: fences.len(),
            loops: location.scopes.iter().filter(|&&scope| map.scope(scope).is_loop).map(fences_in).collect(),
        };
        Some((access.site, site))
    });
    fenced.collect()
}

/// `sync` is that of a cooperative group.
fn names_fence(name: &str) -> bool {
    let plain = name.replace('_', "").to_ascii_lowercase();
    name == "sync" || name != BARE_WAVE_BARRIER && FENCE_NAMES.iter().any(|part| plain.contains(part))
}
