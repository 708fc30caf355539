//! One life of the runtime, from `hsa_init` to the last `hsa_shut_down`, and its queues.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::hsa::abi::{Agent, QueueHandle, SUCCESS, Status};
use crate::hsa::tables::Tables;
use crate::queue::Queue;
use crate::support::{catch_panic, lock};

/// Never dropped: callbacks may come at any time, and an ended runtime has freed everything itself.
static LATEST: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());

pub struct Session {
    pub context: Context,
    /// `None` stands for a queue that runs no kernels, such as a copy engine's.
    queues: Mutex<FxHashMap<QueueHandle, Option<Arc<Queue>>>>,
    /// The runtime gives all callers the same cooperative queue of a device, so it must be wrapped only once.
    cooperative_queues: Mutex<FxHashMap<Agent, QueueHandle>>,
}

fn latest() -> Option<&'static Session> {
    // SAFETY: the pointer is null or leaked.
    unsafe { LATEST.load(Ordering::Acquire).as_ref() }
}

/// Does nothing in a forked child, which has neither the pools nor the drain thread, and may hold copies of
/// locked locks. A panic is reported as the recorder's failure.
pub fn with_current<T>(work: impl FnOnce(&'static Session) -> T) -> Option<T> {
    let session = latest().filter(|session| session.context.process.is_current())?;
    catch_panic(|| work(session)).inspect_err(|panic| session.context.process.journal.fail(panic)).ok()
}

/// Passes a hooked call on to the runtime.
pub fn forward<T>(call: impl FnOnce(&Tables) -> T) -> T {
    call(&latest().expect("calls are hooked only once a session has started").context.hsa.original)
}

impl Session {
    pub fn start(context: Context) -> &'static Self {
        let session = Self { context, queues: Mutex::default(), cooperative_queues: Mutex::default() };
        let session = Box::leak(Box::new(session));
        LATEST.store(session, Ordering::Release);
        session
    }

    /// Makes no HSA call.
    pub fn end(&'static self) {
        self.context.process.settle();
        let queues = mem::take(&mut *lock(&self.queues));
        for queue in queues.values().flatten() {
            queue.close_ring();
            queue.detach();
        }
        mem::forget(queues);
    }

    /// `create` makes the runtime's queue, unless a cooperative one exists already.
    pub fn add_queue(
        &self,
        queue: Queue,
        create: impl FnOnce(&Queue) -> Result<QueueHandle, Status>,
    ) -> Result<QueueHandle, Status> {
        let (agent, queue) = (queue.agent, Arc::new(queue));
        let mut cooperative_queues = queue.is_cooperative.then(|| lock(&self.cooperative_queues));
        if let Some(&handle) = cooperative_queues.as_ref().and_then(|queues| queues.get(&agent)) {
            return Ok(handle);
        }
        let handle = create(&queue)?;
        lock(&self.queues).insert(handle, Some(queue));
        if let Some(queues) = &mut cooperative_queues {
            queues.insert(agent, handle);
            // The wrapper and the device both think that they own the queue, so it can never be destroyed.
            if let Err(error) = self.context.hsa.keep_loaded() {
                self.context.process.journal.fail(&error);
            }
        }
        Ok(handle)
    }

    pub fn add_queue_without_kernels(&self, handle: QueueHandle) {
        lock(&self.queues).insert(handle, None);
    }

    pub fn knows_queue(&self, handle: QueueHandle) -> bool {
        lock(&self.queues).contains_key(&handle)
    }

    pub fn queue(&self, handle: QueueHandle) -> Option<Arc<Queue>> {
        lock(&self.queues).get(&handle)?.clone()
    }

    pub fn remove_queue(&self, handle: QueueHandle, destroy: impl FnOnce() -> Status) -> Status {
        if lock(&self.cooperative_queues).values().any(|&cooperative| cooperative == handle) {
            return SUCCESS;
        }
        let Some(Some(queue)) = lock(&self.queues).remove(&handle) else { return destroy() };
        self.context.process.drain.wait_until(|| queue.is_idle());
        queue.close_ring();
        let status = destroy();
        if status != SUCCESS || !queue.detach() {
            mem::forget(queue);
        }
        status
    }

    pub fn mark_queues_dead(&self) {
        lock(&self.queues).values().flatten().for_each(|queue| queue.mark_dead());
    }
}
