//! Finds the code objects in a file, whatever kind it is.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::FileHeader;

use super::bundle::{self, Image};
use super::error::Field;
use super::file::{elf_header, section_data};
use super::{ObjectError, processor};

/// The GPU code in a bare code object, a bundle, an executable or a library. Only headers are read, so map the file.
pub fn images(file: &[u8]) -> Result<Vec<Image<'_>>, ObjectError> {
    if bundle::is_bundle(file) {
        return bundle::images(file);
    }
    let header = elf_header(file)?;
    if header.e_machine(LE) == elf::EM_AMDGPU {
        return Ok(vec![Image::bare(processor::name(header.e_flags(LE)), file)]);
    }
    let sections = header.sections(LE, file).field("the section table (e_shoff, e_shnum, e_shstrndx)")?;
    let (_, section) = sections.section_by_name(LE, b".hip_fatbin").ok_or(ObjectError::NoDeviceCode)?;
    match section_data(section, file, ".hip_fatbin")? {
        [] => Err(ObjectError::NoDeviceCode),
        bundles => bundle::images(bundles),
    }
}

/// The processors that a file was built for, supported or not, sorted and without repeats.
pub fn processors(file: &[u8]) -> Result<Vec<String>, ObjectError> {
    let mut names: Vec<_> = images(file)?.iter().map(|image| image.processor().to_owned()).collect();
    names.sort();
    names.dedup();
    Ok(names)
}
