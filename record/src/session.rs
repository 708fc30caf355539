//! What the recorder knows of one life of the runtime, from `hsa_init` to the last `hsa_shut_down`.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use rustc_hash::FxHashMap;

use crate::device::Device;
use crate::hooks::HookedQueue;
use crate::hsa::abi::{Agent, COOPERATIVE_QUEUE, ERROR, Executable, QueueHandle, SUCCESS, Status};
use crate::hsa::table::EntryPoints;
use crate::hsa::{Hsa, HsaError};
use crate::loads::Loads;
use crate::process::Process;
use crate::queue::Queue;
use crate::{catch_panic, lock};

/// Never dropped: callbacks may come at any time, and an ended runtime has freed everything itself.
static LATEST: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());

pub struct Session {
    pub hsa: Hsa,
    pub process: &'static Process,
    pub loads: Loads,
    devices: Mutex<FxHashMap<Agent, Arc<Device>>>,
    queues: Mutex<FxHashMap<QueueHandle, Box<HookedQueue>>>,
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
    let session = latest().filter(|session| session.process.is_current())?;
    catch_panic(|| work(session)).inspect_err(|panic| session.process.journal.fail(panic)).ok()
}

/// Passes a hooked call on to the runtime.
pub fn forward(call: impl FnOnce(&EntryPoints) -> Status) -> Status {
    latest().map_or(ERROR, |session| call(&session.hsa.original))
}

impl Session {
    pub fn start(hsa: Hsa, process: &'static Process) -> &'static Self {
        let session = Box::leak(Box::new(Self {
            hsa,
            process,
            loads: Loads::default(),
            devices: Mutex::default(),
            queues: Mutex::default(),
            cooperative_queues: Mutex::default(),
        }));
        LATEST.store(session, Ordering::Release);
        session
    }

    /// Makes no HSA call.
    pub fn end(&'static self) {
        self.process.settle();
        let queues = mem::take(&mut *lock(&self.queues));
        for hooked in queues.values() {
            hooked.queue.detach(&self.process.drain);
        }
        mem::forget(queues);
    }

    pub fn device(&'static self, agent: Agent) -> Result<Arc<Device>, HsaError> {
        if let Some(device) = lock(&self.devices).get(&agent) {
            return Ok(device.clone());
        }
        // This waits for a copy on the GPU, so other devices' queues must not wait for the lock meanwhile.
        let device = Arc::new(Device::new(&self.hsa, agent)?);
        Ok(lock(&self.devices).entry(agent).or_insert(device).clone())
    }

    pub fn unload(&self, executable: Executable) {
        for load in self.loads.remove(executable) {
            // Clones are slower than their originals, so they may outlast a program's careless wait.
            if !self.process.drain.wait_until(|| load.in_flight.is_empty()) {
                mem::forget(load);
            }
        }
    }

    pub fn add_queue(
        &self,
        agent: Agent,
        kind: u32,
        create: impl FnOnce(Queue) -> Result<(QueueHandle, Box<HookedQueue>), Status>,
    ) -> Result<QueueHandle, Status> {
        let mut cooperative_queues = (kind == COOPERATIVE_QUEUE).then(|| lock(&self.cooperative_queues));
        if let Some(&handle) = cooperative_queues.as_ref().and_then(|queues| queues.get(&agent)) {
            return Ok(handle);
        }
        let (handle, hooked) = create(Queue::new(agent, cooperative_queues.is_some()))?;
        lock(&self.queues).insert(handle, hooked);
        if let Some(queues) = &mut cooperative_queues {
            queues.insert(agent, handle);
            // The wrapper and the device both think that they own the queue, so it can never be destroyed.
            if let Err(error) = self.hsa.keep_loaded() {
                self.process.journal.fail(&error);
            }
        }
        Ok(handle)
    }

    pub fn remove_queue(&self, handle: QueueHandle, destroy: impl FnOnce() -> Status) -> Status {
        if lock(&self.cooperative_queues).values().any(|&cooperative| cooperative == handle) {
            return SUCCESS;
        }
        let Some(hooked) = lock(&self.queues).remove(&handle) else { return destroy() };
        self.process.drain.wait_until(|| hooked.queue.is_idle());
        let status = destroy();
        if status != SUCCESS || !hooked.queue.detach(&self.process.drain) {
            mem::forget(hooked);
        }
        status
    }

    pub fn mark_queues_dead(&self) {
        lock(&self.queues).values().for_each(|hooked| hooked.queue.mark_dead());
    }
}
