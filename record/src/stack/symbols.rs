//! Names and source lines for addresses in the host's code.

use std::fs::{self, File};
use std::path::PathBuf;

use consan_instrument::object::demangle;
use consan_trace::table::Frame;
use gimli::{EndianSlice, LittleEndian};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::own::is_system_library;
use super::unwind::LoadedModule;
use crate::support::Mapping;

struct Parsed<'a> {
    elf: ElfFile64<'a, object::LittleEndian>,
    debug_info: Option<addr2line::Context<EndianSlice<'a, LittleEndian>>>,
}

self_cell::self_cell!(
    struct MappedFile {
        owner: Mmap,
        #[not_covariant]
        dependent: Parsed,
    }
);

pub struct HostModule {
    pub loaded: LoadedModule,
    path: PathBuf,
    file: MappedFile,
}

impl HostModule {
    /// `None` for a system library, and for one whose file is gone.
    pub fn open(loaded: LoadedModule) -> Option<Self> {
        let maps = fs::read("/proc/self/maps").ok()?;
        let mapping = Mapping::find(&maps, loaded.addresses.start, 1).filter(|it| !is_system_library(it.path))?;
        let file: File = mapping.open()?;
        // SAFETY: the file is loaded code, so a change to it would break the program itself.
        let bytes = unsafe { Mmap::map(&file) }.ok()?;
        let file = MappedFile::try_new(bytes, |bytes| parse(bytes).ok_or(())).ok()?;
        Some(Self { loaded, path: mapping.path.to_owned(), file })
    }

    /// Innermost first, with no text. Empty without debug information.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        self.file.with_dependent(|_, parsed| {
            let lookup = parsed.debug_info.as_ref().map(|info| info.find_frames(address - self.loaded.bias));
            let Some(Ok(mut found)) = lookup.map(addr2line::LookupResult::skip_all_loads) else { return Vec::new() };
            let frame = |frame: addr2line::Frame<_>| {
                let symbol = frame.function.as_ref().and_then(|name| name.raw_name().ok());
                let location = frame.location?;
                Some(Frame {
                    function: symbol.map(|symbol| demangle(&symbol)).or_else(|| self.function(address))?,
                    file: location.file?.to_owned(),
                    line: location.line.unwrap_or(0),
                    column: location.column.unwrap_or(0),
                    ..Frame::default()
                })
            };
            std::iter::from_fn(|| found.next().ok()?).filter_map(frame).collect()
        })
    }

    /// A frame with no line, whose file is the module itself.
    pub fn bare_frame(&self, address: u64) -> Frame {
        let function = self.function(address).unwrap_or_else(|| format!("{:#x}", address - self.loaded.bias));
        Frame { function, file: self.path.to_string_lossy().into_owned(), ..Frame::default() }
    }

    fn function(&self, address: u64) -> Option<String> {
        let address = address - self.loaded.bias;
        self.file.with_dependent(|_, Parsed { elf, .. }| {
            let mut functions = elf.symbols().chain(elf.dynamic_symbols()).filter(|it| it.kind() == SymbolKind::Text);
            functions.find(|it| address.wrapping_sub(it.address()) < it.size())?.name().ok().map(demangle)
        })
    }
}

fn parse(bytes: &[u8]) -> Option<Parsed<'_>> {
    let elf = ElfFile64::parse(bytes).ok()?;
    // A compressed section counts as absent.
    let section = |id: gimli::SectionId| {
        let data = elf.section_by_name(id.name()).and_then(|section| section.compressed_data().ok());
        let plain = data.filter(|data| data.format == object::CompressionFormat::None);
        Ok::<_, gimli::Error>(EndianSlice::new(plain.map_or(&[], |data| data.data), LittleEndian))
    };
    let debug_info = gimli::Dwarf::load(section).and_then(addr2line::Context::from_dwarf).ok();
    Some(Parsed { elf, debug_info })
}
