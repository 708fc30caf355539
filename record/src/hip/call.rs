//! The launch that a thread is in the middle of.
//!
//! A packet may be rewritten on another thread that shares its queue, so it takes its call along from where its place
//! in the ring is reserved.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use consan_trace::host::{Action, Effect, Stream, Work};

use super::log::Log;
use crate::support::lock;

/// The other thread only has to finish writing a packet.
const LONGEST_WAIT: Duration = Duration::from_millis(200);

thread_local! {
    /// With no destructor, since the program's own destructors may launch kernels. It is empty between calls.
    static CURRENT: ManuallyDrop<RefCell<Option<Arc<Call>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

pub struct Call {
    name: &'static str,
    stream: Stream,
    /// Reserved, and not yet rewritten.
    open_packets: AtomicU64,
    /// Those of a graph, while its launch lasts.
    gathered: Mutex<Option<Vec<Launched>>>,
}

/// A dispatch of one of the program's kernels.
pub struct Launched {
    pub action: Action,
    /// `None` if a filter left the kernel out.
    pub kernel: Option<Arc<str>>,
    pub grid_threads: [u32; 3],
}

impl Call {
    pub(super) fn begin(name: &'static str, stream: Stream, is_graph: bool) {
        let gathered = Mutex::new(is_graph.then(Vec::new));
        let call = Arc::new(Self { name, stream, open_packets: 0.into(), gathered });
        CURRENT.with(|current| current.replace(Some(call)));
    }

    /// Waits for its packets, so that the thread's next call follows them in the trace. Returns those of a graph.
    pub(super) fn end() -> Vec<Launched> {
        let Some(call) = CURRENT.with(|current| current.take()) else { return Vec::new() };
        let start = Instant::now();
        while call.open_packets.load(SeqCst) > 0 && start.elapsed() < LONGEST_WAIT {
            thread::yield_now();
        }
        lock(&call.gathered).take().unwrap_or_default()
    }

    /// The calling thread's, which is about to write so many packets.
    pub fn reserving(packets: u64) -> Option<Arc<Self>> {
        let call = CURRENT.with(|current| current.borrow().clone())?;
        call.open_packets.fetch_add(packets, SeqCst);
        Some(call)
    }

    /// Once for each packet, after [`Self::add`].
    pub fn has_sent_packet(&self) {
        let _ = self.open_packets.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }

    pub fn add(&self, launched: Launched, log: Log) {
        if let Some(gathered) = &mut *lock(&self.gathered) {
            return gathered.push(launched);
        }
        let work = vec![Work { action: launched.action, after: Vec::new() }];
        log.write(self.name, None, vec![Effect::Submit { stream: self.stream, work }]);
    }
}
