//! One process's allocations, as its calls so far have left them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use consan_trace::LoggedCall;
use consan_trace::host::Allocation;

#[derive(Clone, Debug)]
pub struct Block {
    pub allocation: Allocation,
    pub made_by: Arc<LoggedCall>,
    pub freed_by: Option<Arc<LoggedCall>>,
}

impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        (self.allocation, self.freed_by.is_some()) == (other.allocation, other.freed_by.is_some())
    }
}

impl Eq for Block {}

/// What is known of the bytes that one access should not have touched.
#[derive(Clone, Debug, PartialEq)]
pub struct BadBytes {
    /// Where they end. The example has their start.
    pub end: u64,
    /// The allocation that they lie in or beside.
    pub block: Option<Arc<Block>>,
    /// By the start of such an allocation: from the first to the last bad byte of the site in its dispatch.
    pub(crate) reaches: BTreeMap<Option<u64>, Range<u64>>,
}

impl BadBytes {
    pub fn reach(&self) -> Option<&Range<u64>> {
        self.reaches.get(&self.block.as_ref().map(|block| block.allocation.start))
    }

    pub(crate) fn add_reach(&mut self, block: Option<u64>, bytes: Range<u64>) {
        let reach = self.reaches.entry(block).or_insert(bytes.clone());
        *reach = reach.start.min(bytes.start)..reach.end.max(bytes.end);
    }
}

/// By their starts. None is empty, and none overlaps another.
#[derive(Default)]
pub struct Allocations(BTreeMap<u64, Arc<Block>>);

impl Allocations {
    /// It must not be empty. Returns the bytes of those that it replaces.
    pub fn add(&mut self, allocation: Allocation, made_by: &Arc<LoggedCall>) -> Vec<Range<u64>> {
        let Range { start, end } = allocation.range();
        let first = self.holding(start).map_or(start, |block| block.allocation.start);
        let replaced = self.0.extract_if(first..end, |_, _| true).map(|(_, block)| block.allocation.range()).collect();
        self.0.insert(start, Arc::new(Block { allocation, made_by: made_by.clone(), freed_by: None }));
        replaced
    }

    /// Returns its bytes, if there is one that was not free before.
    pub fn free(&mut self, start: u64, freed_by: &Arc<LoggedCall>) -> Option<Range<u64>> {
        let block = Arc::make_mut(self.0.get_mut(&start).filter(|block| block.freed_by.is_none())?);
        block.freed_by = Some(freed_by.clone());
        Some(block.allocation.range())
    }

    pub fn release(&mut self, start: u64) -> Option<Range<u64>> {
        self.0.remove(&start).map(|block| block.allocation.range())
    }

    pub fn at_or_below(&self, address: u64) -> Option<&Arc<Block>> {
        self.0.range(..=address).next_back().map(|(_, block)| block)
    }

    pub fn above(&self, address: u64) -> Option<&Arc<Block>> {
        self.0.range(address.checked_add(1)?..).next().map(|(_, block)| block)
    }

    pub fn holding(&self, address: u64) -> Option<&Arc<Block>> {
        self.at_or_below(address).filter(|block| block.allocation.range().contains(&address))
    }
}
