//! Kernels' names, from the code objects that the runtime has loaded.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PT_DYNAMIC};

use crate::abi::elf::{DT_NULL, DT_STRTAB, DT_SYMTAB, Elf64_Dyn, link_map, r_debug};
use crate::address_space::AddressSpace;
use crate::foreign::Foreign;

const MAX_NAME_BYTES: usize = 64 << 10;

/// The address of the runtime's `r_debug`, or zero.
#[derive(Default)]
pub struct LoadedObjects(AtomicU64);

impl LoadedObjects {
    /// # Safety
    ///
    /// The address is zero, or that of an `r_debug` which lasts until the next call.
    pub unsafe fn set(&self, address: u64) {
        self.0.store(address, Ordering::Release);
    }

    /// The mangled name of the kernel with this descriptor. The runtime's own copy kernels have none.
    pub fn kernel_name(&self, memory: &AddressSpace, descriptor: u64) -> Option<String> {
        // SAFETY: see `set`.
        let list = unsafe { Foreign::<r_debug>::new(self.0.load(Ordering::Acquire)) }?;
        // SAFETY: the list's links are null or lead to its entries.
        let follow = |link: &AtomicU64| unsafe { Foreign::<link_map>::new(link.load(Ordering::Acquire)) };
        let bases = std::iter::successors(follow(&list.r_map), |entry| follow(&entry.l_next)).map(|entry| entry.l_addr);
        let base = bases.filter(|base| *base <= descriptor).max()?;
        let name = Image { memory, base }.symbol_at(descriptor - base)?;
        Some(name.strip_suffix(".kd").unwrap_or(&name).to_owned())
    }
}

/// A loaded ELF file.
struct Image<'a> {
    memory: &'a AddressSpace,
    base: u64,
}

/// The structures of an ELF file, which hold only integers.
trait ElfStructure: Copy {}
impl ElfStructure for Elf64_Ehdr {}
impl ElfStructure for Elf64_Phdr {}
impl ElfStructure for Elf64_Dyn {}
impl ElfStructure for Elf64_Sym {}

impl Image<'_> {
    /// Ends only with the memory that is mapped.
    fn table<T: ElfStructure>(&self, offset: u64) -> impl Iterator<Item = T> {
        (self.base.saturating_add(offset)..u64::MAX).step_by(size_of::<T>()).map_while(|address| {
            let mut value = MaybeUninit::<T>::zeroed();
            // SAFETY: the bytes are the value's own, and any are valid for it.
            unsafe {
                let bytes = std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>());
                (self.memory.read(address, bytes).len() == size_of::<T>()).then(|| value.assume_init())
            }
        })
    }

    fn symbol_at(&self, value: u64) -> Option<String> {
        let header = self.table::<Elf64_Ehdr>(0).next()?;
        let mut segments = self.table::<Elf64_Phdr>(header.e_phoff).take(header.e_phnum.into());
        let dynamic = segments.find(|segment| segment.p_type == PT_DYNAMIC)?.p_vaddr;
        let entry = |tag| {
            let mut entries = self.table::<Elf64_Dyn>(dynamic).take_while(|entry| entry.d_tag != DT_NULL);
            entries.find(|entry| entry.d_tag == tag).map(|entry| entry.d_val)
        };
        // No entry gives the number of symbols, but the one that is wanted comes before the table's end.
        let symbol = self.table::<Elf64_Sym>(entry(DT_SYMTAB)?).find(|symbol| symbol.st_value == value)?;
        let name = self.base.checked_add(entry(DT_STRTAB)?)?.checked_add(symbol.st_name.into())?;
        let mut buffer = vec![0; MAX_NAME_BYTES];
        let name = self.memory.read(name, &mut buffer).split(|byte| *byte == 0).next()?;
        Some(String::from_utf8_lossy(name).into_owned())
    }
}
