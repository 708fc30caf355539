//! What the rewriter learned about a kernel: everything that turns raw records into accesses.
//!
//! A probe writes one *record* for a [`Run`] of instructions. The record holds only what varies: EXEC, and the
//! registers that addresses and stored values come from. The run's [`Step`]s say what those words mean.

pub use super::ids::*;
pub use super::intent::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KernelTable {
    /// The symbol, as mangled.
    pub name: String,
    pub demangled: String,
    pub target: String,
    pub wave_size: u8,
    /// Whether global accesses are to be checked. Otherwise those in the trace only synchronise.
    pub checks_global: bool,
    /// Whether anything can acquire. If so, every atomic and poll has [`Access::tickets`].
    pub has_tickets: bool,
    /// Whether accesses have an [`Intent`] beyond `is_poll`, and runs their fences. Not in a trace of version 1.
    pub has_intents: bool,
    /// Whether a write is published only by a write-back, unless it bypasses the cache.
    pub has_write_back_cache: bool,
    pub counter_capacity: CounterCapacity,
    pub coverage: Coverage,
    /// In address order.
    pub sites: Vec<Site>,
    pub runs: Vec<Run>,
    /// Calls and uses of values. They are apart from the sites, from which the ids of findings are made.
    pub points: Vec<Site>,
    /// Empty if no function's accesses depend on who called it. Otherwise the kernel itself is first.
    pub contexts: Vec<Context>,
    pub variables: Vec<LdsVariable>,
    /// The original disassembly near each site, by offset.
    pub listing: Vec<ListingLine>,
    /// The user's functions that hold sites, if their files could be read. Sorted and disjoint.
    pub excerpts: Vec<Excerpt>,
}

/// How many younger operations force an older one to have completed. `None` where nothing does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CounterCapacity {
    pub lds: Option<u8>,
    pub vector_memory: Option<u8>,
}

/// Instructions that can touch the checked memory or order it, and how many of them have probes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub sites: u32,
    pub instrumented: u32,
}

/// An instruction of the original code that a finding can name.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub kind: SiteKind,
    /// From the kernel's entry. A callee may lie before it.
    pub offset: i64,
    pub instruction: String,
    /// Innermost first. Empty without debug information.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    Access,
    /// A whole barrier, or the signal of a split one. `--drop-barrier` counts these.
    Barrier,
    /// The second half of a split barrier.
    BarrierWait,
    GridBarrier,
    /// An indirect call or jump, or an instruction that the rewriter cannot describe.
    Opaque,
    Point,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Demangled.
    pub function: String,
    pub file: String,
    pub line: u32,
    /// Zero if unknown.
    pub column: u32,
    /// The line at which `function` is declared, or zero.
    pub function_line: u32,
    /// The source line itself, if the file could be read when the kernel was recorded.
    pub text: Option<String>,
}

/// Whether the file is a header of the compiler or of ROCm, which nobody who mends a kernel will change.
pub fn is_in_toolchain(file: &str) -> bool {
    const FOLDERS: [&str; 8] = [
        "/usr/include/",
        "/include/hip/",
        "/include/hipcub/",
        "/include/rocprim/",
        "/include/c++/",
        "/lib/clang/",
        "/triton/language/",
        "hiprtc_runtime.h",
    ];
    FOLDERS.iter().any(|folder| file.contains(folder))
}

/// Consecutive lines of a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub file: String,
    pub first_line: u32,
    pub lines: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListingLine {
    pub offset: i64,
    pub instruction: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LdsVariable {
    pub name: String,
    pub start: u32,
    pub bytes: u32,
}

/// Instructions that execute one after another under one EXEC, and the shape of their record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub scalars: u8,
    pub vectors: u8,
    pub steps: Vec<Step>,
    /// The calls that lead here, if this is one context's copy of a run.
    pub context: Option<ContextId>,
}

/// A function as one chain of calls reaches it. The probes know nothing of it: the packer follows each wave's calls,
/// and stores the context's copy of a run in place of the run itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    /// It comes earlier in the table.
    pub caller: Option<ContextId>,
    pub call: Option<PointId>,
    /// Sorted by `run`.
    pub copies: Vec<RunCopy>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunCopy {
    pub run: RunId,
    pub copy: RunId,
    /// Where the call with which it ends leads.
    pub callee: Option<ContextId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A two-address instruction is two accesses with one site.
    Access(Access),
    /// One more operation is outstanding on the counter. It precedes that instruction's accesses.
    Issue(Counter),
    /// The program waits until at most this many operations are outstanding.
    Wait {
        counter: Counter,
        outstanding: u8,
    },
    Barrier(SiteId),
    BarrierSignal(SiteId),
    BarrierWait(SiteId),
    /// An arrival at the hardware's grid barrier.
    GridArrival(SiteId),
    /// The wave goes on to do something that is not recorded, perhaps a barrier.
    Unchecked(SiteId),
    Use(Use),
    Fence(Fence),
    /// The run ends in a call that the packer follows.
    Call,
}

/// Some lanes use the values on these routes, or pass them on.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    pub point: PointId,
    pub from: Vec<RouteId>,
    /// `None` if the lanes are sure to use them.
    pub to: Option<Route>,
    /// The lanes are those in all of these.
    pub lanes: Vec<Lanes>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lanes {
    Exec {
        is_inverted: bool,
    },
    /// The second word is the first again in wave32.
    Mask {
        words: [Scalar; 2],
        is_inverted: bool,
    },
    /// The active lanes whose store of this many bytes passes the buffer's range check.
    InRange {
        buffer: BufferAddress,
        bytes: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// The wave waits for its global writes.
    FinishWrites,
    /// For all but the last.
    FinishEarlierWrites,
    WriteBack,
    Invalidate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    Lds,
    VectorMemory,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub site: SiteId,
    pub operation: Operation,
    pub address: Address,
    /// For each lane.
    pub bytes: u8,
    pub value: Value,
    /// When the lanes that reach LDS are done.
    pub completion: Completion,
    /// It has the cache bits of an atomic load or store: its global lanes poll or store atomically.
    pub is_coherent: bool,
    pub intent: Intent,
    /// Four scalars from this one: a 64-bit ticket taken before the access, then one taken after it, low words
    /// first. Tickets only grow during a dispatch. A run with tickets holds one instruction.
    pub tickets: Option<Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Read,
    Write,
    Atomic { returns: bool, is_compare_swap: bool },
}

/// Where each lane's bytes start. Pairs are a 64-bit value's low and high word.
#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    /// `base + offset`, in 32 bits.
    Lds {
        base: Vector,
        offset: u32,
    },
    /// `(base & base_mask) + offset + lane * stride`.
    LdsByLane {
        base: Scalar,
        base_mask: u32,
        offset: i32,
        stride: u8,
    },
    /// `pointer + offset`: in LDS, private or global memory, by the high word and the wave's apertures.
    Flat {
        pointer: [Vector; 2],
        offset: i32,
    },
    /// `pointer + offset`.
    Global {
        pointer: [Vector; 2],
        offset: i32,
    },
    /// `base + index + offset`, with an unsigned index.
    GlobalIndexed {
        base: [Scalar; 2],
        index: Vector,
        offset: i32,
    },
    /// `base + index + offset`, once for the wave: it counts as the first active lane's.
    Uniform {
        base: [Scalar; 2],
        index: Option<Scalar>,
        offset: i32,
    },
    Buffer(BufferAddress),
}

/// An access through a buffer resource. Parts out of range are not accesses, and neither is a swizzled
/// resource with thread ids added, which is how private memory is addressed.
#[derive(Clone, Debug, PartialEq)]
pub struct BufferAddress {
    pub family: BufferFamily,
    pub resource: [Scalar; 4],
    pub scalar_offset: Option<Scalar>,
    pub index: Option<Vector>,
    pub lane_offset: Option<Vector>,
    pub offset: u32,
}

/// Whose resource layout and range check apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferFamily {
    Cdna,
    Rdna,
}

/// What a write stores.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A read, an atomic, or a write whose value is not recorded.
    Unknown,
    /// The bytes of these words, after the first `skip`.
    Words { words: Vec<Vector>, skip: u8 },
    /// A direct-to-LDS load of this global address.
    Loaded(Address),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// Before the wave's next barrier, on every path: there is no need to count.
    BeforeBarrier,
    /// With the wave's latest [`Step::Issue`] on this counter. Direct-to-LDS loads, and only they, use
    /// [`Counter::VectorMemory`].
    With(Counter),
    /// At the next wait for zero on [`Counter::Lds`].
    AtLdsZero,
}
