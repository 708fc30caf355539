//! Source locations from DWARF. Damage here costs a report its source lines, never a kernel its check.

use std::io::Read;
use std::sync::Arc;

use consan_trace::table::Frame;
use gimli::{AttributeValue, DwAt, Reader as _, SectionId, UnitOffset};
use object::read::elf::{CompressionHeader, SectionHeader};
use object::{LittleEndian as LE, elf};
use rustc_hash::FxHashMap;

use super::file::ElfFile;
use super::image::Compression;
use super::symbols::demangle;

pub(super) type Reader = gimli::EndianArcSlice<gimli::LittleEndian>;
pub(super) type Unit<'a> = gimli::UnitRef<'a, Reader>;

/// A compressed section that claims more than this many times its size is ignored.
const MAX_COMPRESSION_RATIO: u64 = 1000;

pub(super) struct DebugInfo {
    context: addr2line::Context<Reader>,
    /// Template names are long and recur at every site.
    demangled: FxHashMap<String, String>,
}

impl DebugInfo {
    pub fn load(file: &ElfFile) -> Option<Self> {
        file.sections.section_by_name(LE, b".debug_info")?;
        let load = |id: SectionId| {
            let is_needed = !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro);
            let bytes = is_needed.then(|| section(file, id.name())).flatten().unwrap_or_default();
            Ok::<_, gimli::Error>(Reader::new(bytes, gimli::LittleEndian))
        };
        let context = addr2line::Context::from_dwarf(gimli::Dwarf::load(load).ok()?).ok()?;
        Some(Self { context, demangled: FxHashMap::default() })
    }

    pub fn frames(&mut self, address: u64) -> Option<Vec<Frame>> {
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut found = self.context.find_frames(address).skip_all_loads().ok()?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let Some(location) = frame.location else { continue };
            let Some(file) = location.file else { continue };
            let symbol = frame.function.as_ref().and_then(|name| name.raw_name().ok()).unwrap_or_default();
            if !self.demangled.contains_key(&*symbol) {
                self.demangled.insert(symbol.to_string(), demangle(&symbol));
            }
            let declared = frame.dw_die_offset.and_then(|entry| inherited(unit, entry, gimli::DW_AT_decl_line));
            frames.push(Frame {
                function: self.demangled[&*symbol].clone(),
                file: file.to_owned(),
                line: location.line.unwrap_or(0),
                column: location.column.unwrap_or(0),
                function_line: declared.and_then(|line| line.udata_value()?.try_into().ok()).unwrap_or(0),
                text: None,
            });
        }
        Some(frames)
    }

    /// Of the function that contains `address`, in order.
    pub fn parameter_names(&self, address: u64) -> Option<Vec<Option<String>>> {
        let (unit, function) = self.function_at(address)?;
        let mut tree = unit.entries_tree(Some(function)).ok()?;
        let (mut children, mut names) = (tree.root().ok()?.children(), Vec::new());
        while let Some(child) = children.next().ok()? {
            if child.entry().tag() == gimli::DW_TAG_formal_parameter {
                let name = inherited(unit, child.entry().offset(), gimli::DW_AT_name);
                names.push(
                    name.and_then(|name| Some(unit.attr_string(name).ok()?.to_string_lossy().ok()?.into_owned())),
                );
            }
        }
        Some(names)
    }

    /// The entry of the function, not inlined, that contains `address`.
    pub fn function_at(&self, address: u64) -> Option<(Unit<'_>, UnitOffset)> {
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut frames = self.context.find_frames(address).skip_all_loads().ok()?;
        let mut outermost = None;
        while let Some(frame) = frames.next().ok()? {
            outermost = frame.dw_die_offset;
        }
        Some((unit, outermost?))
    }
}

fn section(file: &ElfFile, name: &str) -> Option<Arc<[u8]>> {
    let (_, section) = file.sections.section_by_name(LE, name.as_bytes())?;
    let data = section.data(LE, file.bytes).ok()?;
    let Some((header, ..)) = section.compression(LE, file.bytes).ok()? else { return Some(data.into()) };
    let compression = match header.ch_type(LE) {
        elf::ELFCOMPRESS_ZLIB => Compression::Zlib,
        elf::ELFCOMPRESS_ZSTD => Compression::Zstd,
        _ => return None,
    };
    let size = Some(header.ch_size(LE)).filter(|size| size / MAX_COMPRESSION_RATIO <= data.len() as u64)?;
    let mut bytes = Vec::new();
    compression.reader(data.get(size_of_val(header)..)?).ok()?.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes.into())
}

/// An attribute of an entry, or of the declaration or abstract function that the entry completes.
pub(super) fn inherited(unit: Unit, mut entry: UnitOffset, name: DwAt) -> Option<AttributeValue<Reader>> {
    // An inlined call leads to an abstract function, and that to a declaration.
    for _ in 0..3 {
        if let Some(value) = attribute(unit, entry, name) {
            return Some(value);
        }
        entry = reference(unit, entry, gimli::DW_AT_abstract_origin)
            .or_else(|| reference(unit, entry, gimli::DW_AT_specification))?;
    }
    None
}

pub(super) fn attribute(unit: Unit, entry: UnitOffset, name: DwAt) -> Option<AttributeValue<Reader>> {
    unit.entry(entry).ok()?.attr_value(name).ok()?
}

pub(super) fn reference(unit: Unit, entry: UnitOffset, name: DwAt) -> Option<UnitOffset> {
    match attribute(unit, entry, name)? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

pub(super) fn name(unit: Unit, entry: UnitOffset) -> Option<String> {
    let name = unit.attr_string(attribute(unit, entry, gimli::DW_AT_name)?).ok()?;
    Some(name.to_string_lossy().ok()?.into_owned())
}
