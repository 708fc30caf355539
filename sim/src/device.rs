//! One software GPU, as its waves see it.

use std::sync::{Arc, Mutex};

use crate::address_space::AddressSpace;
use crate::config::Config;
use crate::events::Events;
use crate::held_stores::HeldStores;
use crate::observe::Logs;
use crate::symbols::LoadedObjects;

pub const GLOBAL_BARRIERS: usize = 64;

/// A barrier of the global wave sync unit.
#[derive(Default)]
pub struct GlobalBarrier {
    /// How many more waves must arrive before the last one.
    pub awaited: u32,
    pub generation: u64,
}

pub struct Device {
    pub config: Config,
    /// Among the machine's GPUs.
    pub index: usize,
    pub address_space: AddressSpace,
    pub global_barriers: [Mutex<GlobalBarrier>; GLOBAL_BARRIERS],
    pub held_stores: HeldStores,
    pub events: Arc<Events>,
    pub logs: Arc<Logs>,
    pub loaded_objects: LoadedObjects,
}

impl Device {
    pub fn new(config: Config, index: usize, events: Arc<Events>, logs: Arc<Logs>) -> Self {
        Self {
            config,
            index,
            address_space: AddressSpace::default(),
            global_barriers: std::array::from_fn(|_| Mutex::default()),
            held_stores: HeldStores::default(),
            events,
            logs,
            loaded_objects: LoadedObjects::default(),
        }
    }

    pub fn id(&self) -> u32 {
        gpu_id(self.index)
    }
}

/// The driver's name for a GPU, in the topology and in requests.
pub fn gpu_id(index: usize) -> u32 {
    0x5a11 + index as u32
}
