//! What was learned about mending a finding.

use consan_trace::table::SiteId;

use crate::words::Side;

/// It depends only on the finding's example, so shards agree on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Diagnosis {
    /// Nothing could be tried, as when the trace lacks the source.
    #[default]
    Unknown,
    Barriers(Barriers),
    /// No barrier that every thread would reach orders the accesses.
    NoBarrier {
        /// The condition or the loop that not all threads enter, if one inside it would.
        obstacle: Option<SourcePlace>,
        /// Whether the lines race between workgroups, even if the example is of one.
        spans_workgroups: bool,
    },
    /// The finding's missing wait, at every copy of its instruction.
    Wait {
        /// `None` unless a statement can go there.
        place: Option<SourcePlace>,
        outstanding: u32,
        /// `None` unless the race was seen to go.
        tried: Option<Extent>,
    },
    /// The finding's missing fences: the writer's first.
    Fences {
        places: Vec<SourcePlace>,
        tried: Option<Extent>,
    },
    /// The accesses' waves took different barriers for their `number`th, or one took none.
    Mispaired {
        number: u32,
        barriers: [Option<SiteId>; 2],
    },
    /// The accesses' waves meet these numbers of barriers, whose lines are unknown.
    UnevenBarriers([u32; 2]),
    /// The source has this access on the other side of this barrier.
    Moved {
        access: usize,
        barrier: SiteId,
    },
    /// The condition or the loop at which the threads of a divergent barrier seem to part.
    Parting(SourcePlace),
}

/// With all of these, the finding's lines do not race.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Barriers {
    pub places: Vec<SourcePlace>,
    /// Whether they are barriers of the whole grid.
    pub spans_grid: bool,
    /// Which of the accesses they put first.
    pub first: usize,
    /// Whether the other belongs to a later pass of a loop.
    pub crosses_passes: bool,
    /// The atomic or the poll that carries their order to the other workgroup.
    pub through: Option<SiteId>,
    /// Whether the source suggests that with other data some threads would not reach one.
    pub may_diverge: bool,
    /// `None` if the race stayed, but may have only because it is unknown which passes of a loop some waves skipped.
    pub tried: Option<Extent>,
}

/// How much of the example's workgroups a trial covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// They were too long, so it took a stretch around the example.
    Part,
}

/// A place between two statements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePlace {
    pub file: String,
    pub line: u32,
    pub side: Side,
    /// `None` if a new line before or after this one will do. Otherwise the column before or after which it lies.
    pub column: Option<u32>,
    /// Whether it lies in the body of a loop or a condition that has none yet.
    pub needs_braces: bool,
    /// The line as it stands.
    pub text: String,
}
