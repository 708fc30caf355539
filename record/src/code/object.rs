//! A code object at its address. It is not parsed until one of its kernels is launched.

use std::sync::OnceLock;

use consan_instrument::object::{CodeObject, ObjectError};

use super::image::Image;

type Parsed<'a> = OnceLock<Result<CodeObject<'a>, ObjectError>>;

self_cell::self_cell!(
    struct LazyObject {
        owner: Image,
        #[not_covariant]
        dependent: Parsed,
    }
);

pub struct LoadedObject {
    /// A run-time address minus its ELF address.
    pub load_base: u64,
    /// The agent's name.
    processor: String,
    object: LazyObject,
}

impl LoadedObject {
    pub fn new(file: &[u8], load_base: u64, processor: String) -> Self {
        Self { load_base, processor, object: LazyObject::new(Image::keep(file), |_| OnceLock::new()) }
    }

    /// Empty if no file is known.
    pub fn library(&self) -> String {
        let path = self.object.borrow_owner().library.as_deref();
        path.map(|path| path.to_string_lossy().into_owned()).unwrap_or_default()
    }

    pub fn read<T>(&self, read: impl FnOnce(Result<&CodeObject, &ObjectError>) -> T) -> T {
        self.object.with_dependent(|image, parsed| {
            read(parsed.get_or_init(|| CodeObject::parse(image)?.loaded_on(&self.processor)).as_ref())
        })
    }
}
