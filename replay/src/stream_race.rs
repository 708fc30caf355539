//! A race between two pieces of work in different streams.

use std::ops::Range;
use std::sync::Arc;

use consan_trace::LoggedCall;
use consan_trace::host::Stream;
use consan_trace::table::SiteId;

use crate::allocations::Block;
use crate::dispatch_info::DispatchInfo;
use crate::words::Operation;

/// A launch, a copy or a fill.
#[derive(Debug)]
pub struct Actor {
    pub stream: Stream,
    pub call: Arc<LoggedCall>,
    /// `None` for a copy or a fill.
    pub dispatch: Option<Arc<DispatchInfo>>,
}

#[derive(Clone, Debug)]
pub struct StreamAccess {
    pub actor: Arc<Actor>,
    /// It means nothing in a copy or a fill.
    pub site: SiteId,
    pub operation: Operation,
    /// The run of its bytes that holds the race's.
    pub bytes: Range<u64>,
}

#[derive(Clone, Debug)]
pub struct StreamRace {
    /// In the order of the host's calls. At least one is a launch.
    pub accesses: [StreamAccess; 2],
    /// The first run of the bytes that both touch.
    pub overlap: Range<u64>,
    pub block: Option<Arc<Block>>,
}

impl PartialEq for StreamRace {
    fn eq(&self, other: &Self) -> bool {
        let facts = |race: &Self| race.accesses.each_ref().map(|it| (it.actor.stream, it.site, it.bytes.clone()));
        (facts(self), &self.overlap) == (facts(other), &other.overlap)
    }
}
