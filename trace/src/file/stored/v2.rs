//! The metadata of version 2: MessagePack, in which fields and variants go by the names that they have here.
//!
//! Once released, a name keeps its meaning. A reader skips fields and frames that it does not know, so a new field must
//! be an `Option` or have `#[serde(default)]`. If skipping it could change a verdict, it also needs a feature.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::convert::{Load, Store, loaded, stored, working};

/// What a reader must know. Each file lists these, and one that lists any other is refused.
pub const FEATURES: [&str; 0] = [];

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("metadata holds only integers, strings and lists")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(bytes).ok()
}

impl Default for Checks {
    fn default() -> Self {
        Self::store(&working::Checks::default())
    }
}

stored! {
    struct Process { pid: u32, host: String, program: String, rank: Option<u32>, #[serde(default)] scope: Scope };
    #[derive(Default)]
    struct Scope { checks: Checks, includes_global: bool };
    struct Checks(u32);
    struct LoadedKernel { library: String, table: KernelTable };
    struct DispatchBegin { kernel: u64, launch: Launch };
    struct DispatchEnd { blocks: u64, is_complete: bool } + { refuted_polls: Vec::new() };
    struct Launch {
        index: u64,
        grid_threads: [u32; 3],
        workgroup_size: [u32; 3],
        lds_bytes: u32,
        #[serde(default)]
        spare_lds_bytes: u32,
        label: Option<String>,
        is_cooperative: bool,
        grid_sync_word: Option<u64>,
        selected_workgroups: Option<Ranges>,
        device: Option<Gpu>,
        stack: Option<StackId>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pointers: Vec<PointerArgument>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        expects_race: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_watched: bool,
    };
    struct Gpu { number: u32, name: String };
    struct StackId(u64);
    struct CallStack { frames: Vec<Frame> };
    struct PointerArgument { index: u32, name: Option<String>, address: u64, allocation_end: u64 };
    struct Omitted { dispatches: u64, workgroups: u64, accesses: u64, selected_workgroups: Option<Ranges> };
    struct Ranges { spans: Vec<(u64, u64)> };
    enum Note {
        NotRewritten { name: String, demangled: String, library: String, reason: String, coverage: Coverage },
        NothingToCheck { name: String, demangled: String, target: String, #[serde(default)] library: String },
        LacksLds { name: String, demangled: String },
        OutsideHook { sign: String },
        Unwatched { reason: String },
        LastUnrecorded { demangled: String },
        UnsupportedTarget { target: String },
        Tally(tally: Tally),
        SizeLimit { bytes: u64 },
        EventsLost { reason: String },
        Fault { message: String },
        Failure { reason: String },
    };
    struct Tally {
        skipped_by_kernel: u64,
        #[serde(default)]
        skipped_by_library: u64,
        skipped_by_dispatches: u64,
        skipped_by_per_kernel: u64,
        skipped_by_workgroups: u64,
        #[serde(default)]
        skipped_by_program: u64,
        nothing_to_check: u64,
        not_rewritten: u64,
    };

    struct HostCall { name: String, stack: Option<StackId>, effects: Vec<Effect> };
    enum Effect {
        Allocate { allocation: Allocation, stream: Option<Stream> },
        Free { start: u64, stream: Option<Stream> },
        Release { start: u64 },
        Export { address: u64 },
        Submit { stream: Stream, work: Vec<Work> },
        RecordEvent { event: u64, stream: Stream },
        DestroyEvent { event: u64 },
        DestroyStream { stream: Stream },
        Wait { stream: Option<Stream>, awaited: Awaited },
        Fault { address: u64 },
    };
    struct Allocation { start: u64, bytes: u64, margins: [u64; 2], kind: MemoryKind };
    enum MemoryKind { Device, Host, Other };
    struct Stream { device: u32, number: u32, is_blocking: bool };
    enum Awaited { Stream(stream: Stream), Event(event: u64), Device(device: u32), Everything };
    struct Work { action: Action, after: Vec<u32> };
    enum Action { Dispatch(number: u64), Transfer { reads: Option<Region>, writes: Option<Region> }, Unknown };
    struct Region { start: u64, extent: [u64; 3], pitches: [u64; 2] };
    struct Footprint { parts: Vec<TouchedBytes>, is_partial: bool };
    struct TouchedBytes { touch: Touch, spans: Vec<(u64, u64)> };
    struct Touch { site: SiteId, reads: bool, writes: bool, is_atomic: bool, acquires: bool };

    struct SiteId(u32);
    struct RunId(u32);
    struct PointId(u32);
    struct ContextId(u32);
    struct CounterId(u32);
    struct RouteId(u32);
    struct Scalar(u8);
    struct Vector(u8);
    struct KernelTable {
        name: String,
        demangled: String,
        target: String,
        wave_size: u8,
        checks_global: bool,
        has_tickets: bool,
        has_intents: bool,
        has_write_back_cache: bool,
        counter_capacity: CounterCapacity,
        coverage: Coverage,
        sites: Vec<Site>,
        runs: Vec<Run>,
        points: Vec<Site>,
        contexts: Vec<Context>,
        variables: Vec<LdsVariable>,
        listing: Vec<ListingLine>,
        #[serde(default)]
        excerpts: Vec<Excerpt>,
    };
    struct CounterCapacity { lds: Option<u8>, vector_memory: Option<u8> };
    struct Coverage { sites: u32, instrumented: u32 };
    struct Site { kind: SiteKind, offset: i64, instruction: String, frames: Vec<Frame> };
    enum SiteKind { Access, Barrier, BarrierWait, GridBarrier, Opaque, Point };
    struct Frame { function: String, file: String, line: u32, column: u32, function_line: u32, text: Option<String> };
    struct Excerpt { file: String, first_line: u32, lines: Vec<String> };
    struct ListingLine { offset: i64, instruction: String };
    struct LdsVariable { name: String, start: u32, bytes: u32 };
    struct Run { scalars: u8, vectors: u8, steps: Vec<Step>, context: Option<ContextId> };
    struct Context { caller: Option<ContextId>, call: Option<PointId>, copies: Vec<RunCopy> };
    struct RunCopy { run: RunId, copy: RunId, callee: Option<ContextId> };
    enum Step {
        Access(access: Access),
        Issue(counter: Counter),
        Wait { counter: Counter, outstanding: u8 },
        Barrier(site: SiteId),
        BarrierSignal(site: SiteId),
        BarrierWait(site: SiteId),
        GridArrival(site: SiteId),
        Unchecked(site: SiteId),
        Use(used: Use),
        Fence(fence: Fence),
        Call,
    };
    struct Use { point: PointId, from: Vec<RouteId>, to: Option<Route>, lanes: Vec<Lanes> };
    enum Lanes {
        Exec { is_inverted: bool },
        Mask { words: [Scalar; 2], is_inverted: bool },
        InRange { buffer: BufferAddress, bytes: u8 },
    };
    enum Fence { FinishWrites, FinishEarlierWrites, WriteBack, Invalidate };
    enum Counter { Lds, VectorMemory };
    struct Access {
        site: SiteId,
        operation: Operation,
        address: Address,
        bytes: u8,
        value: Value,
        completion: Completion,
        is_coherent: bool,
        intent: Intent,
        tickets: Option<Scalar>,
    };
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

    struct Intent {
        is_poll: bool,
        is_atomic: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_first_guess: bool,
        accumulates: bool,
        counter: Option<AtomicCounter>,
        guards: Vec<Guard>,
        unused_bytes: u64,
        copied_bytes: u64,
        routes: Vec<RoutedWord>,
        stores: Stores,
        bypasses_cache: bool,
        is_fence: bool,
        origin: Origin,
    };
    struct AtomicCounter { id: CounterId, kind: CounterKind, spread: Spread };
    enum CounterKind { Add, Sub, Inc, Dec, Min, Max, CompareSwap };
    enum Spread { Lane, Wave, Workgroup };
    struct Guard { counter: CounterId, condition: u32 };
    struct RoutedWord { word: u8, #[serde(default)] other_bytes: u8, route: Route };
    struct Route { id: RouteId, is_carried: bool };
    enum Stores { Anything, Update, Reduction { float_bytes: u8, stages: u8 } };
    enum Origin { Program, Heap, HostCall };
}
