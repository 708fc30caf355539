//! The metadata of version 1, which is frozen: fields and variants go by their position.
//!
//! Only the values after a `+`, and the defaults, may change. They are what version 1 meant for the fields that it lacks.

use super::convert::{Load, loaded, working};

loaded! {
    struct Process { pid: u32, host: String, program: String, rank: Option<u32> } + { scope: Default::default() };
    struct LoadedKernel { library: String, table: KernelTable };
    struct DispatchBegin { kernel: u64, launch: Launch };
    struct DispatchEnd { blocks: u64, is_complete: bool, refuted_polls: Vec<SiteId> };
    struct Launch {
        index: u64,
        grid_threads: [u32; 3],
        workgroup_size: [u32; 3],
        lds_bytes: u32,
        label: Option<String>,
        is_cooperative: bool,
        grid_sync_word: Option<u64>,
        selected_workgroups: Option<Ranges>,
    } + { spare_lds_bytes: 0, device: None, stack: None, pointers: Vec::new(), expects_race: false, is_watched: false };
    struct Ranges { spans: Vec<(u64, u64)> };
    enum Note {
        NotRewritten { name: String, demangled: String, library: String, reason: String, coverage: Coverage },
        NothingToCheck { name: String, demangled: String, target: String } + { library: String::new() },
        UnsupportedTarget { target: String },
        Tally(tally: Tally),
        SizeLimit { bytes: u64 },
        EventsLost { reason: String },
        Fault { message: String },
        Failure { reason: String },
    };
    struct Tally {
        skipped_by_kernel: u64,
        skipped_by_dispatches: u64,
        skipped_by_per_kernel: u64,
        skipped_by_workgroups: u64,
        nothing_to_check: u64,
        not_rewritten: u64,
    } + { skipped_by_library: 0, skipped_by_program: 0 };

    struct SiteId(u32);
    struct Scalar(u8);
    struct Vector(u8);
    struct CounterCapacity { lds: Option<u8>, vector_memory: Option<u8> };
    struct Coverage { sites: u32, instrumented: u32 };
    struct Site { kind: SiteKind, offset: i64, instruction: String, frames: Vec<Frame> };
    enum SiteKind { Access, Barrier, BarrierWait, GridBarrier, Opaque };
    struct Frame { function: String, file: String, line: u32, column: u32, function_line: u32, text: Option<String> };
    struct ListingLine { offset: i64, instruction: String };
    struct LdsVariable { name: String, start: u32, bytes: u32 };
    struct Run { scalars: u8, vectors: u8, steps: Vec<Step> } + { context: None };
    enum Step {
        Access(access: Access),
        Issue(counter: Counter),
        Wait { counter: Counter, outstanding: u8 },
        Barrier(site: SiteId),
        BarrierSignal(site: SiteId),
        BarrierWait(site: SiteId),
        GridArrival(site: SiteId),
        Unchecked(site: SiteId),
    };
    enum Counter { Lds, VectorMemory };
    enum Operation { Read, Write, Atomic { returns: bool, is_compare_swap: bool } };
    enum Address {
        Lds { base: Vector, offset: u32 },
        LdsByLane { base: Scalar, base_mask: u32, offset: i32, stride: u8 },
        Flat { pointer: [Vector; 2], offset: i32 },
        Global { pointer: [Vector; 2], offset: i32 },
        GlobalIndexed { base: [Scalar; 2], index: Vector, offset: i32 },
        Uniform { base: [Scalar; 2], index: Option<Scalar>, offset: i32 },
        Buffer(buffer: BufferAddress),
    };
    struct BufferAddress {
        family: BufferFamily,
        resource: [Scalar; 4],
        scalar_offset: Option<Scalar>,
        index: Option<Vector>,
        lane_offset: Option<Vector>,
        offset: u32,
    };
    enum BufferFamily { Cdna, Rdna };
    enum Value { Unknown, Words { words: Vec<Vector>, skip: u8 }, Loaded(address: Address) };
    enum Completion { BeforeBarrier, With(counter: Counter), AtLdsZero };
}

#[derive(serde::Deserialize)]
pub struct KernelTable {
    name: String,
    demangled: String,
    target: String,
    wave_size: u8,
    checks_global: bool,
    has_tickets: bool,
    counter_capacity: CounterCapacity,
    coverage: Coverage,
    sites: Vec<Site>,
    runs: Vec<Run>,
    /// The runs and the stores of each doubtful loop, which only the recorder needed.
    _loops: Vec<(Vec<u32>, Vec<u32>)>,
    variables: Vec<LdsVariable>,
    listing: Vec<ListingLine>,
}

impl Load for KernelTable {
    type Working = working::KernelTable;

    fn load(self) -> Self::Working {
        working::KernelTable {
            name: self.name,
            demangled: self.demangled,
            target: self.target,
            wave_size: self.wave_size,
            checks_global: self.checks_global,
            has_tickets: self.has_tickets,
            counter_capacity: self.counter_capacity.load(),
            coverage: self.coverage.load(),
            sites: self.sites.load(),
            runs: self.runs.load(),
            variables: self.variables.load(),
            listing: self.listing.load(),
            ..Default::default()
        }
    }
}

#[derive(serde::Deserialize)]
pub struct Access {
    site: SiteId,
    operation: Operation,
    address: Address,
    bytes: u8,
    value: Value,
    completion: Completion,
    is_coherent: bool,
    poll: Poll,
    tickets: Option<Scalar>,
}

#[derive(PartialEq, serde::Deserialize)]
enum Poll {
    Never,
    Always,
    /// Unless the end of the dispatch lists its site. It names its loop.
    UnlessRefuted(u32),
}

impl Load for Access {
    type Working = working::Access;

    fn load(self) -> Self::Working {
        working::Access {
            site: self.site.load(),
            operation: self.operation.load(),
            address: self.address.load(),
            bytes: self.bytes,
            value: self.value.load(),
            completion: self.completion.load(),
            is_coherent: self.is_coherent,
            intent: working::Intent { is_poll: self.poll != Poll::Never, ..Default::default() },
            tickets: self.tickets.load(),
        }
    }
}
