//! Finds the code objects in a file, whatever kind it is.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::FileHeader;

use super::error::Field;
use super::file::{elf_header, section_data};
use super::image::{Image, Storage};
use super::kpack::{self, KpackReference};
use super::{ObjectError, bundle, processor};

/// The GPU code in a bare code object, a bundle, a kpack archive, an executable or a library. Only headers are read,
/// so map the file.
pub fn images(file: &[u8]) -> Result<Vec<Image<'_>>, ObjectError> {
    if bundle::is_bundle(file) {
        return bundle::images(file);
    }
    if kpack::is_archive(file) {
        return kpack::images(file, |_| true);
    }
    let header = elf_header(file)?;
    if header.e_machine(LE) == elf::EM_AMDGPU {
        return Ok(vec![Image::new(processor::name(header.e_flags(LE)), Storage::Plain(file))]);
    }
    let sections = header.sections(LE, file).field("the section table (e_shoff, e_shnum, e_shstrndx)")?;
    let (_, section) = sections.section_by_name(LE, b".hip_fatbin").ok_or(ObjectError::NoDeviceCode)?;
    match section_data(section, file, ".hip_fatbin")? {
        [] => Err(ObjectError::NoDeviceCode),
        bundles => bundle::images(bundles),
    }
}

/// Where a library's GPU code has gone, if it has been moved to kpack archives.
pub fn kpack_reference(file: &[u8]) -> Result<Option<KpackReference>, ObjectError> {
    const NAME: &str = ".rocm_kpack_ref";
    let sections = elf_header(file).ok().and_then(|header| header.sections(LE, file).ok()).unwrap_or_default();
    let section = sections.section_by_name(LE, NAME.as_bytes());
    section.map(|(_, section)| KpackReference::parse(section_data(section, file, NAME)?)).transpose()
}

/// The processors that a file was built for, supported or not, sorted and without repeats.
pub fn processors(file: &[u8]) -> Result<Vec<String>, ObjectError> {
    let mut names: Vec<_> = images(file)?.iter().map(|image| image.processor().to_owned()).collect();
    names.sort();
    names.dedup();
    Ok(names)
}
