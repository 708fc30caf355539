//! The one software GPU of a process.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, RwLock};

use crate::address_space::AddressSpace;
use crate::config::Config;
use crate::driver::{Allocations, Events};
use crate::launcher;
use crate::memory::GlobalBarriers;
use crate::observe::Logs;
use crate::schedule::Scheduler;
use crate::strict::HeldStores;

pub struct Device {
    process: u32,
    pub config: Config,
    pub allocations: Mutex<Allocations>,
    pub address_space: AddressSpace,
    /// Held for reading while waves run, so that nothing is unmapped beneath them.
    pub execution: RwLock<()>,
    pub events: Events,
    pub scheduler: Scheduler,
    pub global_barriers: GlobalBarriers,
    pub held_stores: HeldStores,
    pub logs: Logs,
    /// The address of the runtime's `r_debug`, which heads its list of code objects, or zero.
    pub loaded_objects: AtomicU64,
}

/// Devices are never freed, since their threads run until the process ends.
static DEVICE: AtomicPtr<Device> = AtomicPtr::new(std::ptr::null_mut());

impl Device {
    /// A forked child has none of the threads, and locks that they held stay locked, so it never sees its parent's.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from `Box::leak`.
        unsafe { DEVICE.load(Ordering::Acquire).as_ref() }.filter(|device| device.process == std::process::id())
    }

    /// `None` if the settings are bad, which has then been reported.
    pub fn open() -> Option<&'static Self> {
        let seen = DEVICE.load(Ordering::Acquire);
        Self::current().or_else(|| {
            let device =
                Self::from_environment().inspect_err(|error| launcher::note_unsupported(&error.to_string())).ok()?;
            // If another thread was first, its device is as good.
            let _ = DEVICE.compare_exchange(seen, Box::leak(Box::new(device)), Ordering::AcqRel, Ordering::Acquire);
            Self::current()
        })
    }

    fn from_environment() -> Result<Self, Box<dyn std::error::Error>> {
        Ok(Self::new(Config::from_environment()?, Logs::from_environment()?))
    }

    pub fn new(config: Config, logs: Logs) -> Self {
        Self {
            process: std::process::id(),
            config,
            allocations: Mutex::default(),
            address_space: AddressSpace::default(),
            execution: RwLock::default(),
            events: Events::default(),
            scheduler: Scheduler::new(&config),
            global_barriers: GlobalBarriers::default(),
            held_stores: HeldStores::default(),
            logs,
            loaded_objects: AtomicU64::new(0),
        }
    }

    /// Makes a range unreachable, and waits until no wave can still be using it.
    pub fn unmap(&self, range: std::ops::Range<u64>) {
        let _alone = self.execution.write();
        self.held_stores.land_all();
        self.address_space.remove(range);
    }
}
