//! A 64-bit ELF file's header and sections.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader};

use super::error::{Field, ObjectError};

pub type Header = elf::FileHeader64<LE>;
pub type Sections<'a> = object::read::elf::SectionTable<'a, Header>;

pub const ELFOSABI_AMDGPU_HSA: u8 = 64;

pub struct ElfFile<'a> {
    pub bytes: &'a [u8],
    pub header: &'a Header,
    pub sections: Sections<'a>,
    /// Executable sections and their addresses.
    code: Vec<(u64, &'a [u8])>,
}

impl<'a> ElfFile<'a> {
    pub fn new(bytes: &'a [u8], header: &'a Header) -> Result<Self, ObjectError> {
        let sections = header.sections(LE, bytes).field("the section table (e_shoff, e_shnum, e_shstrndx)")?;
        let code = sections
            .iter()
            .filter(|section| section.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0)
            .map(|section| Ok((section.sh_addr(LE), section_data(section, bytes, "an executable section")?)))
            .collect::<Result<_, ObjectError>>()?;
        Ok(Self { bytes, header, sections, code })
    }

    pub fn code_at(&self, address: u64) -> Option<&'a [u8]> {
        self.code.iter().find_map(|&(start, bytes)| {
            let offset = usize::try_from(address.checked_sub(start)?).ok()?;
            bytes.get(offset..).filter(|rest| !rest.is_empty())
        })
    }
}

pub fn elf_header(bytes: &[u8]) -> Result<&Header, ObjectError> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(ObjectError::NotCodeObject);
    }
    let field = "the ELF header (e_ident)";
    let header = Header::parse(bytes).field(field)?;
    header.endian().field(field)?;
    Ok(header)
}

pub fn section_data<'a>(
    section: &elf::SectionHeader64<LE>,
    bytes: &'a [u8],
    name: &str,
) -> Result<&'a [u8], ObjectError> {
    let field = || format!("the range of {name} (sh_addr, sh_offset, sh_size)");
    if section.sh_addr(LE).checked_add(section.sh_size(LE)).is_none_or(|end| i64::try_from(end).is_err()) {
        return Err(ObjectError::damaged(field(), "it ends beyond the address space"));
    }
    section.data(LE, bytes).map_err(|_| ObjectError::damaged(field(), "it lies outside the file"))
}
