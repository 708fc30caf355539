//! A process's GPUs, and the threads that run them all.

use std::ops::Range;
use std::sync::Arc;

use super::system::Errno;
use crate::config::Config;
use crate::device::Device;
use crate::events::Events;
use crate::observe::Logs;
use crate::schedule::Scheduler;

pub struct Machine {
    pub config: Config,
    pub gpus: &'static [Device],
    pub events: Arc<Events>,
    pub scheduler: Scheduler,
}

impl Machine {
    /// The GPUs are never freed, since the threads run until the process ends.
    pub fn new(config: Config, logs: Logs) -> Self {
        let (events, logs) = (Arc::<Events>::default(), Arc::new(logs));
        let gpu = |index| Device::new(config, index, Arc::clone(&events), Arc::clone(&logs));
        let gpus = Vec::from_iter((0..config.gpus).map(gpu)).leak();
        Self { config, gpus, events, scheduler: Scheduler::new(&config, gpus) }
    }

    pub fn gpu(&self, id: u32) -> Result<&'static Device, Errno> {
        self.gpus.iter().find(|gpu| gpu.id() == id).ok_or(Errno::INVALID)
    }

    /// Makes a range unreachable from these GPUs, and waits until no wave can still be using it.
    pub fn unmap(&self, gpus: &[Device], range: Range<u64>) {
        self.scheduler.while_paused(|| {
            self.land_stores();
            gpus.iter().for_each(|gpu| gpu.address_space.remove(range.clone()));
        });
    }

    pub fn land_stores(&self) {
        self.gpus.iter().for_each(|gpu| gpu.held_stores.land_all());
    }
}
