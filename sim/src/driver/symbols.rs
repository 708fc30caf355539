//! Kernels' names, from the code objects that the runtime has loaded.

use std::sync::atomic::Ordering;

use crate::address_space::AddressSpace;
use crate::device::Device;
use crate::foreign::Foreign;

const MAX_NAME_BYTES: usize = 64 << 10;

/// The mangled name of the kernel with this descriptor. The runtime's own copy kernels have none.
pub fn kernel_name(device: &Device, descriptor: u64) -> Option<String> {
    let list = Some(device.loaded_objects.load(Ordering::Acquire)).filter(|address| *address != 0)?;
    // SAFETY: the runtime registered this `r_debug`, whose `r_map` heads a list of `link_map`s.
    let first = unsafe { Foreign::new(list) }.follow(8);
    let bases = std::iter::successors(first, |entry| entry.follow(24)).map(|entry| entry.read::<u64>(0));
    let base = bases.filter(|base| *base <= descriptor).max()?;
    let name = symbol_at(&device.address_space, base, descriptor - base)?;
    Some(name.strip_suffix(".kd").unwrap_or(&name).to_owned())
}

/// Searches the dynamic symbols of the ELF image at `base`.
fn symbol_at(memory: &AddressSpace, base: u64, value: u64) -> Option<String> {
    const PT_DYNAMIC: u32 = 2;
    const DT_STRTAB: u64 = 5;
    const DT_SYMTAB: u64 = 6;
    let word = |offset: u64| memory.read_value::<u64>(base.checked_add(offset)?);
    let headers = word(32)?;
    let mut headers = (0..u64::from(word(56)? as u16)).map(|index| headers.wrapping_add(56 * index));
    let dynamic = word(headers.find(|header| word(*header).is_some_and(|kind| kind as u32 == PT_DYNAMIC))? + 16)?;
    let entry = |tag: u64| {
        let mut entries = (dynamic..).step_by(16).map_while(|at| Some((word(at).filter(|tag| *tag != 0)?, at)));
        word(entries.find(|(found, _)| *found == tag)?.1 + 8)
    };
    let (symbols, strings) = (entry(DT_SYMTAB)?, entry(DT_STRTAB)?);
    // No entry gives the number of symbols, but the one that is wanted comes before the table's end.
    let values = (symbols..).step_by(24).map_while(|symbol| Some((symbol, word(symbol + 8)?)));
    let (symbol, _) = values.into_iter().find(|(_, found)| *found == value)?;
    let name = base.checked_add(strings)?.checked_add((word(symbol)? as u32).into())?;
    let mut buffer = vec![0; MAX_NAME_BYTES];
    let name = memory.read(name, &mut buffer).split(|byte| *byte == 0).next()?;
    Some(String::from_utf8_lossy(name).into_owned())
}
