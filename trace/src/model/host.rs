//! What a program asked of HIP, as far as the checks need it. A process's calls are in the trace in one order.

use std::ops::Range;

use super::metadata::StackId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostCall {
    /// Such as `hipMalloc`. Empty for what the runtime does of its own accord.
    pub name: String,
    pub stack: Option<StackId>,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It replaces whatever it overlaps. One from a pool has the stream in whose order it is made.
    Allocate {
        allocation: Allocation,
        stream: Option<Stream>,
    },
    /// The program gives up an allocation, whose bytes stay nobody's until they are released or allocated again.
    Free {
        start: u64,
        stream: Option<Stream>,
    },
    /// The addresses may now be used for anything.
    Release {
        start: u64,
    },
    /// Other processes can write to the allocation that holds the address.
    Export {
        address: u64,
    },
    /// All of the work starts after what the stream holds, and what follows in the stream starts after all of it.
    Submit {
        stream: Stream,
        work: Vec<Work>,
    },
    RecordEvent {
        event: u64,
        stream: Stream,
    },
    DestroyEvent {
        event: u64,
    },
    DestroyStream {
        stream: Stream,
    },
    /// The stream waits, or else the host.
    Wait {
        stream: Option<Stream>,
        awaited: Awaited,
    },
    /// The GPU faulted on a page that holds this address.
    Fault {
        address: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub start: u64,
    /// What the program asked for.
    pub bytes: u64,
    /// How far on each side the addresses can only be a neighbouring allocation's, or nobody's.
    pub margins: [u64; 2],
    pub kind: MemoryKind,
}

impl Allocation {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.bytes)
    }

    pub fn range_with_margins(&self) -> Range<u64> {
        self.start.saturating_sub(self.margins[0])..self.range().end.saturating_add(self.margins[1])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// Only kernels, copies and fills can write to it.
    Device,
    /// Pinned or managed: the host can too.
    Host,
    /// The runtime's own, code with its variables, and what is mapped or imported. It is valid and initialised.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stream {
    pub device: u32,
    /// Zero for a device's null stream. The process's others count from one, in the order of their creation.
    pub number: u32,
    /// Whether it and its device's null stream wait for each other.
    pub is_blocking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    Stream(Stream),
    Event(u64),
    Device(u32),
    Everything,
}

/// One launch, copy or fill. Only a graph has several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Work {
    pub action: Action,
    /// The positions of earlier work of the same submission that it waits for.
    pub after: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// By its number in the process.
    Dispatch(u64),
    Transfer {
        reads: Option<Region>,
        writes: Option<Region>,
    },
    /// It may have written anything.
    Unknown,
}

/// Slices of rows of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    /// The bytes of a row, the rows of a slice, and the slices.
    pub extent: [u64; 3],
    /// From one row to the next, and from one slice to the next.
    pub pitches: [u64; 2],
}

impl Region {
    /// More rows than any device has memory for, which only a damaged trace or a failed call can name.
    const MOST_ROWS: u64 = 1 << 26;

    pub fn linear(start: u64, bytes: u64) -> Self {
        Self { start, extent: [bytes, 1, 1], pitches: [0; 2] }
    }

    /// None is empty.
    pub fn rows(self) -> impl Iterator<Item = Range<u64>> {
        let Self { start, extent: [mut bytes, mut rows, slices], pitches } = self;
        if pitches[0] == bytes {
            (bytes, rows) = (bytes.saturating_mul(rows), rows.min(1));
        }
        let starts = (0..rows.saturating_mul(slices).min(Self::MOST_ROWS)).map(move |row| {
            let offsets = [(row % rows).saturating_mul(pitches[0]), (row / rows).saturating_mul(pitches[1])];
            offsets.into_iter().fold(start, u64::saturating_add)
        });
        starts.map(move |start| start..start.saturating_add(bytes)).filter(|row| !row.is_empty())
    }
}
