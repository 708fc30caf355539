//! Turns each call into its effects.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use consan_trace::Note;
use consan_trace::host::{Action, Awaited, Effect, MemoryKind, Region, Stream, Work};
use rustc_hash::FxHashMap;

use super::arguments::Arguments;
use super::call::Call;
use super::calls::{self, Meaning, Shape, Size, StreamAt, Target};
use super::graph::Graph;
use super::library::{HostFunction, Library, TracerCallback};
use super::log::Log;
use super::memory::{self, Memory};
use super::streams::{self, Streams};
use super::transfer;
use crate::support::lock;

/// More than HIP has functions.
const IDS: u32 = 1024;
/// Those whose tracers' structure has been compared with ours.
const MAJOR_VERSIONS: [i32; 2] = [6, 7];
const NON_BLOCKING: u32 = 1;

thread_local! {
    /// HIP calls itself, and so does the watcher. Only the outermost call counts.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static IS_ALLOCATING: Cell<bool> = const { Cell::new(false) };
    /// What was found out at the entry, when a call of the watcher's own cannot spoil HIP's last error.
    static ENTRY: Cell<Option<Entry>> = const { Cell::new(None) };
}

struct Entry {
    handle: u64,
    stream: Stream,
    transfer: Option<Action>,
    is_captured: bool,
}

struct Function {
    name: &'static str,
    meaning: Meaning,
    stream: StreamAt,
}

struct Hip {
    library: Library,
    /// By id.
    functions: Vec<Option<Function>>,
    is_known_version: OnceLock<bool>,
    on_host_call: HostFunction,
}

#[derive(Default)]
pub struct Watcher {
    /// Or why it cannot be watched.
    hip: OnceLock<Result<Hip, String>>,
    has_noted_blindness: AtomicBool,
    has_captured: AtomicBool,
    /// Numbers the events that stand for calls to the host. They are odd, and so no pointer.
    host_calls: AtomicU64,
    pub memory: Mutex<Memory>,
    streams: Mutex<Streams>,
    graphs: Mutex<FxHashMap<u64, Graph>>,
    /// By node.
    copies: Mutex<FxHashMap<u64, Action>>,
}

impl Watcher {
    /// HIP is to call `on_host_call` with an event that the host has then waited for.
    pub fn start(&self, callback: TracerCallback, on_host_call: HostFunction) {
        let find = || {
            let library = Library::find().map_err(|error| error.to_string())?;
            let function = |id| {
                let name = library.name_of_call(id)?;
                calls::describe(&name).map(|(meaning, stream)| Function { name: name.leak(), meaning, stream })
            };
            Ok(Hip {
                functions: (0..IDS).map(function).collect(),
                library,
                is_known_version: OnceLock::new(),
                on_host_call,
            })
        };
        // The blocks of an earlier life of the runtime are gone.
        *lock(&self.memory) = Memory::default();
        if let Ok(hip) = self.hip.get_or_init(find) {
            hip.library.register(callback);
        }
    }

    /// Whether the entry and the exit of this call are wanted.
    pub fn wants(&self, id: u32) -> bool {
        let Some((hip, _)) = self.function(id).filter(|_| !IS_INSIDE.get()) else { return false };
        *hip.is_known_version.get_or_init(|| hip.library.major_version().is_some_and(|it| MAJOR_VERSIONS.contains(&it)))
    }

    /// A kernel has been launched by no call that was seen.
    pub fn note_blindness(&self, log: Log) {
        if !self.has_noted_blindness.swap(true, Relaxed) {
            let reason = match self.hip.get() {
                Some(Err(reason)) => reason,
                Some(Ok(hip)) if hip.is_known_version.get() == Some(&false) => "consan can watch only HIP 6 and 7",
                _ => {
                    "a kernel was launched by no HIP call that consan saw: a profiler may have taken HIP's tracer \
                     callback, AMD_DIRECT_DISPATCH may be 0, or the program may use HSA itself"
                }
            };
            log.journal.note(&Note::Unwatched { reason: reason.to_owned() });
        }
    }

    /// The size to ask the runtime for, if the calling thread is allocating for the program.
    pub fn with_gap(bytes: u64) -> Option<u64> {
        IS_ALLOCATING.get().then(|| memory::with_gap(bytes))
    }

    fn function(&self, id: u32) -> Option<(&Hip, &Function)> {
        let hip = self.hip.get()?.as_ref().ok()?;
        Some((hip, hip.functions.get(id as usize)?.as_ref()?))
    }

    pub fn enter(&self, id: u32, arguments: Arguments, log: Log) {
        let Some((Hip { library, on_host_call, .. }, function)) = self.function(id) else { return };
        IS_INSIDE.set(true);
        let handle = match function.stream {
            StreamAt::Null => 0,
            StreamAt::Offset(offset) => arguments.word(offset),
            StreamAt::Configuration => arguments.behind(0).map_or(0, |configuration| configuration.word(32)),
        };
        let is_captured = self.has_captured.load(Relaxed) && !streams::is_null(handle) && library.is_capturing(handle);
        let device = library.device();
        let (stream, mut transfer) = (lock(&self.streams).find(handle, device), None);
        let write = |effects| log.write(function.name, None, effects);
        match function.meaning {
            Meaning::Transfer { shape, .. } => transfer = Some(transfer::of_call(shape, arguments, library)),
            // It comes back in a graph.
            _ if is_captured => {}
            Meaning::Allocate(..) => IS_ALLOCATING.set(true),
            // Another thread may be given the bytes before this call returns.
            Meaning::Free | Meaning::FreeInStream | Meaning::Unmap => {
                let effects = self.free(function.meaning, arguments.word(0), stream);
                log.write(function.name, Some(&log.stacks.capture()), Vec::from_iter(effects));
            }
            Meaning::Launch { .. } => Call::begin(function.name, stream, false),
            Meaning::LaunchAnywhere => {
                write(vec![HOST_WAITS_FOR_ALL]);
                Call::begin(function.name, stream, false);
            }
            Meaning::LaunchGraph => Call::begin(function.name, stream, true),
            Meaning::BeginCapture => self.has_captured.store(true, Relaxed),
            // The program's function may tell any thread that the stream has got this far.
            Meaning::CallHost => {
                let event = 2 * self.host_calls.fetch_add(1, Relaxed) + 1;
                write(vec![Effect::RecordEvent { event, stream }]);
                library.call_in_stream(handle, *on_host_call, event);
            }
            Meaning::UpdateGraph => self.read_graph(library, arguments.word(0), arguments.word(8)),
            Meaning::EditGraph => lock(&self.graphs).entry(arguments.word(0)).or_default().forget_nodes(),
            Meaning::DestroyGraph => _ = lock(&self.graphs).remove(&arguments.word(0)),
            Meaning::DestroyEvent => write(vec![Effect::DestroyEvent { event: arguments.word(0) }]),
            Meaning::DestroyStream => _ = lock(&self.streams).destroy(handle),
            _ => {}
        }
        ENTRY.set(Some(Entry { handle, stream, transfer, is_captured }));
    }

    pub fn exit(&self, id: u32, arguments: Arguments, log: Log) {
        IS_ALLOCATING.set(false);
        if let Some((hip, function)) = self.function(id)
            && let Some(entry) = ENTRY.take()
        {
            let effects = self.effects(&hip.library, function.meaning, arguments, entry);
            let is_quoted = matches!(
                function.meaning,
                Meaning::Allocate(..) | Meaning::Borrow | Meaning::Transfer { .. } | Meaning::LaunchGraph
            );
            log.write(function.name, is_quoted.then(|| log.stacks.capture()).as_ref(), effects);
        }
        IS_INSIDE.set(false);
    }

    fn effects(&self, library: &Library, meaning: Meaning, arguments: Arguments, entry: Entry) -> Vec<Effect> {
        let Entry { handle, stream, transfer, is_captured } = entry;
        let word = |offset| arguments.word(offset);
        let host_waits = |awaited| Effect::Wait { stream: None, awaited };
        let allocate = |start: Option<u64>, bytes, kind, is_made, stream| {
            let allocation = start.map(|start| lock(&self.memory).add(start, bytes, kind, is_made));
            Vec::from_iter(allocation.map(|allocation| Effect::Allocate { allocation, stream }))
        };
        match meaning {
            _ if is_captured => {
                lock(&self.copies).extend(transfer.and_then(|it| Some((library.last_captured_node(handle)?, it))));
                Vec::new()
            }
            Meaning::SetCopyNode { is_new, destination } => {
                let copy =
                    transfer::of_call(Shape::Copy { source: 8, bytes: 16 }, arguments.from(destination), library);
                lock(&self.copies).extend(if is_new { arguments.result(0) } else { Some(word(0)) }.zip(Some(copy)));
                Vec::new()
            }
            Meaning::Allocate(kind, size) => {
                allocate(arguments.result(0), allocated_bytes(size, arguments), kind, true, None)
            }
            Meaning::Borrow => allocate(arguments.result(0), word(16), MemoryKind::Device, true, Some(stream)),
            Meaning::Map(kind) => allocate(Some(word(0)), word(8), kind, false, None),
            Meaning::Export { address } => vec![Effect::Export { address: word(address) }],
            Meaning::Free | Meaning::Unmap if word(0) != 0 => vec![HOST_WAITS_FOR_ALL],
            Meaning::Launch { stop_event } => {
                Call::end();
                let event = stop_event.map(word).filter(|&event| event != 0);
                Vec::from_iter(event.map(|event| Effect::RecordEvent { event, stream }))
            }
            Meaning::LaunchAnywhere => {
                Call::end();
                vec![HOST_WAITS_FOR_ALL]
            }
            Meaning::LaunchGraph => {
                let (launched, mut graphs) = (Call::end(), lock(&self.graphs));
                let graph = graphs.entry(word(0)).or_default();
                let submit = Effect::Submit { stream, work: graph.work(launched) };
                if graph.synchronises { vec![HOST_WAITS_FOR_ALL, submit, HOST_WAITS_FOR_ALL] } else { vec![submit] }
            }
            Meaning::Transfer { shape, is_async } => {
                let action = transfer.unwrap_or(Action::Unknown);
                let wait = self.blocks(&action, shape, is_async).then(|| host_waits(Awaited::Stream(stream)));
                let submit = Effect::Submit { stream, work: vec![Work { action, after: Vec::new() }] };
                [submit].into_iter().chain(wait).collect()
            }
            Meaning::CreateStream { flags } => {
                let is_blocking = flags.is_none_or(|flags| arguments.half(flags) & NON_BLOCKING == 0);
                arguments
                    .result(0)
                    .into_iter()
                    .for_each(|new| lock(&self.streams).create(new, stream.device, is_blocking));
                Vec::new()
            }
            Meaning::DestroyStream if !streams::is_null(handle) => vec![Effect::DestroyStream { stream }],
            Meaning::RecordEvent => vec![Effect::RecordEvent { event: word(0), stream }],
            Meaning::StreamWaitsForEvent => {
                vec![Effect::Wait { stream: Some(stream), awaited: Awaited::Event(word(8)) }]
            }
            Meaning::StreamWaitsForAnything => {
                vec![Effect::Wait { stream: Some(stream), awaited: Awaited::Everything }]
            }
            // A tracer is not told the answer. If it has changed since, that only adds order.
            Meaning::HostAsks(Target::Stream) if !library.is_stream_done(handle) => Vec::new(),
            Meaning::HostAsks(Target::Event) if !library.is_event_done(word(0)) => Vec::new(),
            Meaning::HostWaits(target) | Meaning::HostAsks(target) => vec![host_waits(match target {
                Target::Stream => Awaited::Stream(stream),
                Target::Event => Awaited::Event(word(0)),
                Target::Device => Awaited::Device(stream.device),
            })],
            Meaning::Instantiate => {
                arguments.result(0).into_iter().for_each(|runnable| self.read_graph(library, runnable, word(16)));
                Vec::new()
            }
            _ => Vec::new(),
        }
    }

    fn read_graph(&self, library: &Library, runnable: u64, graph: u64) {
        let graph = Graph::read(library, graph, &lock(&self.copies)).unwrap_or_default();
        lock(&self.graphs).insert(runnable, graph);
    }

    fn free(&self, meaning: Meaning, start: u64, stream: Stream) -> Option<Effect> {
        let allocation = lock(&self.memory).remove(start)?;
        // Otherwise the system takes the addresses back unseen.
        let stays_reserved = allocation.kind == MemoryKind::Device || lock(&self.memory).padded_size(start).is_some();
        Some(match meaning {
            Meaning::FreeInStream => Effect::Free { start, stream: Some(stream) },
            Meaning::Free if stays_reserved => Effect::Free { start, stream: None },
            _ => Effect::Release { start },
        })
    }

    /// Whether HIP returns from a copy or a fill only once it is done.
    fn blocks(&self, action: &Action, shape: Shape, is_async: bool) -> bool {
        let Action::Transfer { reads, writes } = *action else { return !is_async };
        let memory = lock(&self.memory);
        let kind = |region: Option<Region>, is_symbol: bool| match is_symbol {
            true => Some(MemoryKind::Other),
            false => Some(memory.holding(region?.start)?.kind),
        };
        let destination = kind(writes, shape == Shape::ToSymbol);
        if reads.is_none() && shape != Shape::FromSymbol {
            let is_at_start =
                writes.is_some_and(|it| memory.holding(it.start).is_some_and(|all| all.start == it.start));
            return !is_async && (!is_at_start || destination == Some(MemoryKind::Host));
        }
        let sides = [kind(reads, shape == Shape::FromSymbol), destination];
        // Pageable memory goes through a buffer, with the CPU's help.
        sides.contains(&None) || !is_async && sides.contains(&Some(MemoryKind::Host))
    }
}

const HOST_WAITS_FOR_ALL: Effect = Effect::Wait { stream: None, awaited: Awaited::Everything };

fn allocated_bytes(size: Size, arguments: Arguments) -> u64 {
    let (word, product) =
        (|offset| arguments.word(offset), |factors: &[u64]| factors.iter().copied().fold(1, u64::saturating_mul));
    match size {
        Size::Bytes => word(16),
        Size::Pitched => product(&[arguments.result(16).unwrap_or(0), word(40)]),
        Size::Volume => product(&[arguments.behind(0).map_or(0, |pointer| pointer.word(8)), word(48), word(56)]),
    }
}
