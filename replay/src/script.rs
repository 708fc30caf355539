//! Some workgroups whose waves take other steps than they recorded, so that a check can try a change.

use consan_trace::table::{Access, Step};
use consan_trace::{KeptRecord, Wave, Workgroup};
use rustc_hash::FxHashMap;

/// Some steps, and the record that holds their operands.
#[derive(Clone)]
pub struct Line<'a> {
    pub record: KeptRecord,
    pub steps: &'a [Step],
    /// Whether the record's tickets are ignored.
    pub is_untimed: bool,
}

impl<'a> Line<'a> {
    pub fn accesses(&self) -> impl Iterator<Item = &'a Access> + use<'a> {
        self.steps.iter().filter_map(|step| if let Step::Access(access) = step { Some(access) } else { None })
    }
}

pub struct Script<'a> {
    pub workgroups: &'a [Workgroup],
    /// By [`Wave::identity`].
    pub waves: FxHashMap<usize, Vec<Line<'a>>>,
}

impl<'a> Script<'a> {
    pub fn lines(&self, wave: &Wave) -> &[Line<'a>] {
        self.waves.get(&wave.identity()).map_or(&[], Vec::as_slice)
    }
}
