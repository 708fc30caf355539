//! The code objects that the program has loaded. None is parsed until one of its kernels is launched.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use consan_instrument::object::{CodeObject, ObjectError};
use rustc_hash::FxHashMap;

use crate::census::Census;
use crate::hsa::Placement;
use crate::hsa::abi::Executable;
use crate::image::Image;
use crate::kernel::KnownKernel;
use crate::lock;

type Parsed<'a> = OnceLock<Result<CodeObject<'a>, ObjectError>>;

self_cell::self_cell!(
    struct LazyObject {
        owner: Image,
        #[not_covariant]
        dependent: Parsed,
    }
);

/// One code object at one address. Its clones go when it does, since both name and address may come back.
pub struct Load {
    executable: Executable,
    end: u64,
    pub load_base: u64,
    object: LazyObject,
    /// By the address of the descriptor.
    kernels: Mutex<FxHashMap<u64, Arc<KnownKernel>>>,
    pub in_flight: Census,
}

#[derive(Default)]
pub struct Loads {
    by_start: Mutex<BTreeMap<u64, Arc<Load>>>,
}

impl Loads {
    pub fn add(&self, executable: Executable, placement: &Placement, file: &[u8]) {
        let load = Load {
            executable,
            end: placement.addresses.end,
            load_base: placement.load_base,
            object: LazyObject::new(Image::keep(file), |_| OnceLock::new()),
            kernels: Mutex::default(),
            in_flight: Census::default(),
        };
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
    /// Empty if no file is known.
    pub fn library(&self) -> String {
        let path = self.object.borrow_owner().library.as_deref();
        path.map(|path| path.to_string_lossy().into_owned()).unwrap_or_default()
    }

    pub fn with_object<T>(&self, read: impl FnOnce(Result<&CodeObject, &ObjectError>) -> T) -> T {
        self.object.with_dependent(|image, parsed| read(parsed.get_or_init(|| CodeObject::parse(image)).as_ref()))
    }

    pub fn kernel(&self, kernel_object: u64, identify: impl FnOnce() -> KnownKernel) -> Arc<KnownKernel> {
        lock(&self.kernels).entry(kernel_object).or_insert_with(|| Arc::new(identify())).clone()
    }
}
