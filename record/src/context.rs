//! What all queues share during one life of the runtime.

use std::mem;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::code::Loads;
use crate::device::Device;
use crate::hsa::abi::{Agent, Executable};
use crate::hsa::{Hsa, HsaError};
use crate::process::Process;
use crate::support::lock;

pub struct Context {
    pub hsa: Hsa,
    pub process: &'static Process,
    pub loads: Loads,
    devices: Mutex<FxHashMap<Agent, Arc<Device>>>,
}

impl Context {
    pub fn new(hsa: Hsa, process: &'static Process) -> Self {
        Self { hsa, process, loads: Loads::default(), devices: Mutex::default() }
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
}
