//! What all queues share during one life of the runtime.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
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
    /// The end of each range, by its start. Nothing says when one is freed, so it stays until another takes its place.
    managed: Mutex<BTreeMap<u64, u64>>,
}

impl Context {
    pub fn new(hsa: Hsa, process: &'static Process) -> Self {
        Self { hsa, process, loads: Loads::default(), devices: Mutex::default(), managed: Mutex::default() }
    }

    pub fn device(&'static self, agent: Agent) -> Result<Arc<Device>, HsaError> {
        if let Some(device) = lock(&self.devices).get(&agent) {
            return Ok(device.clone());
        }
        // This waits for a copy on the GPU, so other devices' queues must not wait for the lock meanwhile.
        let device = Arc::new(Device::new(&self.hsa, agent)?);
        Ok(lock(&self.devices).entry(agent).or_insert(device).clone())
    }

    pub fn add_managed_memory(&self, range: Range<u64>) {
        // Advice for a part of an allocation comes by the same call.
        if self.managed_end(range.start).is_none_or(|end| end < range.end) {
            let mut managed = lock(&self.managed);
            managed.extract_if(range.clone(), |_, _| true).for_each(drop);
            managed.insert(range.start, range.end);
        }
    }

    /// Of the allocation that holds the address.
    pub fn allocation_end(&self, address: u64) -> Option<u64> {
        // Addresses that are only reserved have no base for the GPU.
        let mut ranges = self.hsa.pointer_info(address).into_iter().flat_map(|info| {
            [info.agent_base_address, info.host_base_address].map(|base| base..base + info.size_in_bytes)
        });
        ranges.find(|range| range.contains(&address)).map(|range| range.end).or_else(|| self.managed_end(address))
    }

    fn managed_end(&self, address: u64) -> Option<u64> {
        lock(&self.managed).range(..=address).next_back().map(|(_, &end)| end).filter(|&end| address < end)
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
