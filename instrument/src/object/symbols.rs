//! Kernels, functions and relocations.

use std::cmp::Reverse;

use cpp_demangle::{DemangleOptions, ParseOptions};
use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

use super::ObjectError;
use super::error::Field;
use super::file::{ElfFile, Header, section_data};

type SymbolTable<'a> = object::read::elf::SymbolTable<'a, Header>;

pub(super) const DESCRIPTOR_SUFFIX: &str = ".kd";
/// Where a descriptor holds the signed distance from itself to the kernel's entry.
pub(super) const ENTRY_OFFSET: std::ops::Range<usize> = 16..24;

const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// As mangled, without `.kd`.
    pub name: String,
    pub entry: u64,
    pub descriptor_address: u64,
    pub descriptor: [u8; 64],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function<'a> {
    /// As mangled.
    pub name: &'a str,
    pub start: u64,
    pub size: u64,
}

/// A [`Function`] that owns its name.
pub(super) struct Span {
    name: String,
    pub start: u64,
    size: u64,
}

impl Span {
    pub fn function(&self) -> Function<'_> {
        Function { name: &self.name, start: self.start, size: self.size }
    }
}

/// A C++ symbol as its author would write it. Any other name comes back as it is.
pub fn demangle(symbol: &str) -> String {
    // Template libraries nest far deeper than the demangler's default limits.
    const DEPTH: u32 = 256;
    let demangled = || {
        let parsed =
            cpp_demangle::Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(DEPTH)).ok()?;
        let mut text = BoundedText::default();
        parsed.structured_demangle(&mut text, &DemangleOptions::new().recursion_limit(DEPTH)).ok()?;
        Some(text.0)
    };
    // Without the prefix, a kernel named `f` would be taken for the type `float`.
    symbol.starts_with("_Z").then(demangled).flatten().unwrap_or_else(|| symbol.to_owned())
}

/// Back references let a short symbol stand for gigabytes of text.
#[derive(Default)]
struct BoundedText(String);

impl std::fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 16 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn table<'a>(file: &ElfFile<'a>, kind: u32) -> Result<SymbolTable<'a>, ObjectError> {
    let name = if kind == elf::SHT_DYNSYM { "the .dynsym section" } else { "the .symtab section" };
    file.sections.symbols(LE, file.bytes, kind).field(name)
}

pub(super) fn kernels(file: &ElfFile) -> Result<Vec<Kernel>, ObjectError> {
    let mut kernels = Vec::new();
    let mut has_symbols = false;
    for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
        let symbols = table(file, kind)?;
        has_symbols |= !symbols.is_empty();
        for symbol in symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_OBJECT && !symbol.is_undefined(LE)) {
            let name = symbols.symbol_name(LE, symbol).field("a symbol's name (st_name)")?;
            if let Some(name) = name.strip_suffix(DESCRIPTOR_SUFFIX.as_bytes()) {
                kernels.push(kernel(file, symbol, String::from_utf8_lossy(name).into_owned())?);
            }
        }
    }
    if !has_symbols {
        return Err(ObjectError::damaged("the section table", "it has neither .dynsym nor .symtab"));
    }
    kernels.sort_by_key(|kernel| kernel.descriptor_address);
    kernels.dedup_by_key(|kernel| kernel.descriptor_address);
    Ok(kernels)
}

fn kernel(file: &ElfFile, symbol: &elf::Sym64<LE>, name: String) -> Result<Kernel, ObjectError> {
    let damaged = |field, problem| ObjectError::damaged(format!("{field} of kernel {name}"), problem);
    let section = (file.sections.section(SectionIndex(symbol.st_shndx(LE).into())))
        .map_err(|_| damaged("the descriptor's section index (st_shndx)", "there is no such section"))?;
    let data = section_data(section, file.bytes, "the kernel descriptors' section")?;
    let descriptor_address = symbol.st_value(LE);
    let descriptor: [u8; 64] = *descriptor_address
        .checked_sub(section.sh_addr(LE))
        .and_then(|offset| data.get(usize::try_from(offset).ok()?..)?.first_chunk())
        .ok_or_else(|| damaged("the descriptor's address (st_value)", "it lies outside its section"))?;

    let mut distance = [0; 8];
    distance.copy_from_slice(&descriptor[ENTRY_OFFSET]);
    let entry = descriptor_address.wrapping_add(u64::from_le_bytes(distance));
    if !entry.is_multiple_of(4) || file.code_at(entry).is_none() {
        return Err(damaged("kernel_code_entry_byte_offset", "it does not point at code"));
    }
    Ok(Kernel { name, entry, descriptor_address, descriptor })
}

pub(super) fn functions(file: &ElfFile, kernels: &[Kernel]) -> Vec<Span> {
    let mut found: Vec<(u64, u64, &[u8])> = Vec::new();
    for symbols in [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter().filter_map(|kind| table(file, kind).ok()) {
        for symbol in symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LE)) {
            let name = symbols.symbol_name(LE, symbol).unwrap_or_default();
            found.push((symbol.st_value(LE), symbol.st_size(LE), name));
        }
    }
    // Assembly may leave a kernel's own symbol untyped.
    found.extend(kernels.iter().map(|kernel| (kernel.entry, 0, kernel.name.as_bytes())));
    found.sort_by_key(|&(start, size, _)| (start, Reverse(size)));
    found.dedup_by_key(|(start, ..)| *start);

    let span = |(index, &(start, size, name)): (usize, &(u64, u64, &[u8]))| {
        let room = file.code_at(start)?.len() as u64;
        let to_next = found.get(index + 1).map_or(room, |next| next.0 - start);
        let size = if size == 0 { to_next } else { size };
        Some(Span { name: String::from_utf8_lossy(name).into_owned(), start, size: size.min(room) })
    };
    found.iter().enumerate().filter_map(span).collect()
}

/// Where the pointers that the loader fills in lead: those of function tables, vtables and the GOT.
pub(super) fn relocated_pointers(file: &ElfFile) -> Vec<u64> {
    let symbols = table(file, elf::SHT_DYNSYM).unwrap_or_default();
    let pointer = |relocation: &elf::Rela64<LE>| {
        let base = match relocation.r_type(LE, false) {
            R_AMDGPU_RELATIVE64 => 0,
            R_AMDGPU_ABS64 => {
                let symbol = symbols.symbol(SymbolIndex(relocation.r_sym(LE, false) as usize)).ok()?;
                (!symbol.is_undefined(LE)).then(|| symbol.st_value(LE))?
            }
            _ => return None,
        };
        Some(base.wrapping_add_signed(relocation.r_addend(LE)))
    };
    (file.sections.iter())
        .filter(|section| section.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0)
        .filter_map(|section| section.rela(LE, file.bytes).ok().flatten())
        .flat_map(|(relocations, _)| relocations.iter().filter_map(pointer))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn only_cpp_symbols_are_demangled() {
        assert_eq!(demangle("_Z6reduceILi64EEvPf"), "void reduce<64>(float*)");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Z!"), "_Z!");
    }
}
