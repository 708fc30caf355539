//! The code objects that the program has loaded.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::kernel::KnownKernel;
use super::object::LoadedObject;
use crate::hsa::Placement;
use crate::hsa::abi::Executable;
use crate::process::Process;
use crate::support::{InFlight, lock};

/// One code object at one address. Its clones go when it does, since both name and address may come back.
pub struct Load {
    executable: Executable,
    end: u64,
    pub object: LoadedObject,
    /// By the address of the descriptor.
    kernels: Mutex<FxHashMap<u64, Arc<KnownKernel>>>,
    pub in_flight: InFlight,
}

#[derive(Default)]
pub struct Loads {
    by_start: Mutex<BTreeMap<u64, Arc<Load>>>,
}

impl Loads {
    pub fn add(&self, executable: Executable, placement: &Placement, file: &[u8]) {
        let object = LoadedObject::new(file, placement.load_base, placement.processor.clone());
        log::debug!("a code object of `{}` is loaded at {:#x?}", object.library(), placement.addresses);
        let (end, kernels, in_flight) = (placement.addresses.end, Mutex::default(), InFlight::default());
        let load = Load { executable, end, object, kernels, in_flight };
        lock(&self.by_start).insert(placement.addresses.start, Arc::new(load));
    }

    pub fn containing(&self, address: u64) -> Option<Arc<Load>> {
        let loads = lock(&self.by_start);
        loads.range(..=address).next_back().map(|(_, load)| load).filter(|load| address < load.end).cloned()
    }

    pub fn remove(&self, executable: Executable) -> Vec<Arc<Load>> {
        lock(&self.by_start).extract_if(.., |_, load| load.executable == executable).map(|(_, load)| load).collect()
    }
}

impl Load {
    pub fn kernel(&self, process: &Process, kernel_object: u64) -> Arc<KnownKernel> {
        let identify = || Arc::new(KnownKernel::identify(process, &self.object, kernel_object));
        lock(&self.kernels).entry(kernel_object).or_insert_with(identify).clone()
    }
}
