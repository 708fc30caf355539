//! Wraps a rewritten kernel in a code object of its own.
//!
//! ROCr takes the target from `e_flags`, copies the `PT_LOAD` segments, and finds kernels by their `.kd` symbols, in
//! `.symtab` or `.dynsym` by release. Debuggers read the dynamic section of the loaded image. File offsets equal
//! addresses throughout.

use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, LittleEndian as LE, elf};

use super::file::{ELFOSABI_AMDGPU_HSA, Header};
use super::metadata::{NOTE_NAME, NT_AMDGPU_METADATA};
use super::symbols::{DESCRIPTOR_SUFFIX, ENTRY_OFFSET, Kernel};

const ENTRY_ALIGNMENT: usize = 256;
/// The hardware prefetches instructions beyond the last one.
const PADDING_BYTES: usize = 1024;
/// `s_nop 0` on every target.
const PADDING_WORD: u32 = 0xbf80_0000;
/// `{"amdhsa.version": [1, 2], "amdhsa.kernels": []}`. The loader looks for a note; only HIP reads kernels from
/// one, and it never sees a clone.
const METADATA: &[u8] = b"\x82\xaeamdhsa.version\x92\x01\x02\xaeamdhsa.kernels\x90";
const DYNAMIC_ENTRIES: usize = 6;

pub fn write(original: &Header, kernel: &Kernel, mut descriptor: [u8; 64], code: &[u8]) -> Vec<u8> {
    let descriptor_name = format!("{}{DESCRIPTOR_SUFFIX}", kernel.name);
    let names = [kernel.name.as_bytes(), descriptor_name.as_bytes()];
    let symbol_count = names.len() as u32 + 1;
    let note = note();
    let text_size = code.len().next_multiple_of(4) + PADDING_BYTES;

    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut bytes);

    let [note_name, rodata_name, text_name] =
        [".note", ".rodata", ".text"].map(|name| writer.add_section_name(name.as_bytes()));
    writer.reserve_section_index();
    writer.reserve_dynsym_section_index();
    writer.reserve_hash_section_index();
    writer.reserve_dynstr_section_index();
    writer.reserve_dynamic_section_index();
    let rodata = writer.reserve_section_index();
    let text = writer.reserve_section_index();
    writer.reserve_symtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_strtab_section_index();

    let dynamic_names = names.map(|name| writer.add_dynamic_string(name));
    let static_names = names.map(|name| writer.add_string(name));
    for section in [text, rodata] {
        writer.reserve_dynamic_symbol_index();
        writer.reserve_symbol_index(Some(section));
    }

    writer.reserve_file_header();
    writer.reserve_program_headers(4);
    let note_at = writer.reserve(note.len(), 4);
    let dynsym_at = writer.reserve_dynsym();
    let hash_at = writer.reserve_hash(1, symbol_count);
    let dynstr_at = writer.reserve_dynstr();
    let dynamic_at = writer.reserve_dynamic(DYNAMIC_ENTRIES);
    let dynamic_size = writer.reserved_len() - dynamic_at;
    let rodata_at = writer.reserve(descriptor.len(), descriptor.len());
    let text_at = writer.reserve(text_size, ENTRY_ALIGNMENT);
    writer.reserve_symtab();
    writer.reserve_shstrtab();
    writer.reserve_strtab();
    writer.reserve_section_headers();

    descriptor[ENTRY_OFFSET].copy_from_slice(&((text_at - rodata_at) as u64).to_le_bytes());
    let symbols = |[function, kernel]: [_; 2]| {
        [(function, text, elf::STT_FUNC, text_at, code.len()), (kernel, rodata, elf::STT_OBJECT, rodata_at, 64)].map(
            |(name, section, kind, address, size)| Sym {
                name: Some(name),
                section: Some(section),
                st_info: elf::STB_GLOBAL << 4 | kind,
                st_other: elf::STV_PROTECTED,
                st_shndx: 0,
                st_value: address as u64,
                st_size: size as u64,
            },
        )
    };

    writer.write_file_header(&file_header(original)).expect("a clone fits in memory");
    writer.write_align_program_headers();
    writer.write_program_header(&segment(elf::PT_LOAD, elf::PF_R, 0, rodata_at + descriptor.len(), ENTRY_ALIGNMENT));
    writer.write_program_header(&segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, text_at, text_size, ENTRY_ALIGNMENT));
    writer.write_program_header(&segment(elf::PT_DYNAMIC, elf::PF_R, dynamic_at, dynamic_size, 8));
    writer.write_program_header(&segment(elf::PT_NOTE, elf::PF_R, note_at, note.len(), 4));
    writer.pad_until(note_at);
    writer.write(&note);
    writer.write_null_dynamic_symbol();
    symbols(dynamic_names).iter().for_each(|symbol| writer.write_dynamic_symbol(symbol));
    writer.write_hash(1, symbol_count, |index| Some(elf::hash(names.get((index as usize).checked_sub(1)?)?)));
    writer.write_dynstr();
    let dynamic: [_; DYNAMIC_ENTRIES] = [
        (elf::DT_SYMTAB, dynsym_at),
        (elf::DT_SYMENT, size_of::<elf::Sym64<LE>>()),
        (elf::DT_STRTAB, dynstr_at),
        (elf::DT_STRSZ, writer.dynstr_len()),
        (elf::DT_HASH, hash_at),
        (elf::DT_NULL, 0),
    ];
    writer.write_align_dynamic();
    dynamic.into_iter().for_each(|(tag, value)| writer.write_dynamic(tag, value as u64));
    writer.pad_until(rodata_at);
    writer.write(&descriptor);
    writer.pad_until(text_at);
    writer.write(code);
    writer.write_align(4);
    writer.write(&PADDING_WORD.to_le_bytes().repeat(PADDING_BYTES / 4));
    writer.write_null_symbol();
    symbols(static_names).iter().for_each(|symbol| writer.write_symbol(symbol));
    writer.write_shstrtab();
    writer.write_strtab();

    writer.write_null_section_header();
    writer.write_section_header(&section(note_name, elf::SHT_NOTE, 0, note_at, note.len(), 4));
    writer.write_dynsym_section_header(dynsym_at as u64, 1);
    writer.write_hash_section_header(hash_at as u64);
    writer.write_dynstr_section_header(dynstr_at as u64);
    writer.write_dynamic_section_header(dynamic_at as u64);
    writer.write_section_header(&section(rodata_name, elf::SHT_PROGBITS, 0, rodata_at, 64, 64));
    let executable = elf::SHF_EXECINSTR;
    writer.write_section_header(&section(
        text_name,
        elf::SHT_PROGBITS,
        executable,
        text_at,
        text_size,
        ENTRY_ALIGNMENT,
    ));
    writer.write_symtab_section_header(1);
    writer.write_shstrtab_section_header();
    writer.write_strtab_section_header();
    bytes
}

/// The original's version, target and features, which the agent has already accepted.
fn file_header(original: &Header) -> FileHeader {
    FileHeader {
        os_abi: ELFOSABI_AMDGPU_HSA,
        abi_version: original.e_ident.abi_version,
        e_type: elf::ET_DYN,
        e_machine: elf::EM_AMDGPU,
        e_entry: 0,
        e_flags: original.e_flags.get(LE),
    }
}

fn note() -> Vec<u8> {
    let mut note =
        [NOTE_NAME.len() as u32 + 1, METADATA.len() as u32, NT_AMDGPU_METADATA].map(u32::to_le_bytes).concat();
    for part in [&[NOTE_NAME, b"\0"].concat(), METADATA] {
        note.extend(part);
        note.resize(note.len().next_multiple_of(4), 0);
    }
    note
}

fn segment(kind: u32, flags: u32, at: usize, size: usize, alignment: usize) -> ProgramHeader {
    let (at, size) = (at as u64, size as u64);
    ProgramHeader {
        p_type: kind,
        p_flags: flags,
        p_offset: at,
        p_vaddr: at,
        p_paddr: at,
        p_filesz: size,
        p_memsz: size,
        p_align: alignment as u64,
    }
}

fn section(
    name: object::write::StringId,
    kind: u32,
    flags: u32,
    at: usize,
    size: usize,
    alignment: usize,
) -> SectionHeader {
    SectionHeader {
        name: Some(name),
        sh_type: kind,
        sh_flags: (elf::SHF_ALLOC | flags).into(),
        sh_addr: at as u64,
        sh_offset: at as u64,
        sh_size: size as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: alignment as u64,
        sh_entsize: 0,
    }
}
