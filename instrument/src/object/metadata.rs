//! The MessagePack notes that describe kernels to the runtime. An object has one for each file linked into it.

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::ObjectError;
use super::error::Field;
use super::file::ElfFile;
use super::symbols::DESCRIPTOR_SUFFIX;

pub(super) const NOTE_NAME: &[u8] = b"AMDGPU";
pub(super) const NT_AMDGPU_METADATA: u32 = 32;

pub(super) type ByKernel = FxHashMap<String, Metadata>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metadata {
    /// In threads.
    pub max_workgroup_size: u32,
    pub has_dynamic_stack: bool,
    /// The compiler notes this only if the kernel has hidden arguments.
    pub has_dynamic_lds: bool,
    /// Hidden arguments included. The descriptor's own field is often zero in assembly.
    pub kernarg_bytes: u32,
    /// The offset of `hidden_multigrid_sync_arg` among the arguments.
    pub multigrid_sync_offset: Option<u32>,
    /// That of `hidden_hostcall_buffer`.
    pub hostcall_offset: Option<u32>,
    /// How many parameters it has, without the hidden ones.
    pub parameters: usize,
    pub pointers: Vec<PointerParameter>,
}

/// A parameter that points to global memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerParameter {
    pub index: u32,
    pub offset: u32,
    pub name: Option<String>,
}

impl Default for Metadata {
    fn default() -> Self {
        Self {
            max_workgroup_size: 1024,
            has_dynamic_stack: false,
            has_dynamic_lds: false,
            kernarg_bytes: 0,
            multigrid_sync_offset: None,
            hostcall_offset: None,
            parameters: 0,
            pointers: Vec::new(),
        }
    }
}

#[derive(Deserialize)]
struct Note<'a> {
    #[serde(rename = "amdhsa.kernels", borrow, default)]
    kernels: Vec<KernelNote<'a>>,
}

#[derive(Deserialize)]
struct KernelNote<'a> {
    #[serde(rename = ".symbol")]
    symbol: &'a str,
    #[serde(rename = ".max_flat_workgroup_size", default)]
    max_workgroup_size: u32,
    #[serde(rename = ".uses_dynamic_stack", default)]
    has_dynamic_stack: bool,
    #[serde(rename = ".kernarg_segment_size", default)]
    kernarg_bytes: u32,
    #[serde(rename = ".args", borrow, default)]
    arguments: Vec<Argument<'a>>,
}

#[derive(Deserialize)]
struct Argument<'a> {
    #[serde(rename = ".offset")]
    offset: Option<u32>,
    #[serde(rename = ".value_kind", default)]
    kind: &'a str,
    #[serde(rename = ".name")]
    name: Option<&'a str>,
}

impl KernelNote<'_> {
    fn pointer(&self, index: u32, argument: &Argument) -> Option<PointerParameter> {
        let offset = argument.offset.filter(|offset| offset.saturating_add(8) <= self.kernarg_bytes)?;
        // clang passes a pointer under a name like `out.coerce`.
        let name = argument.name.and_then(|name| name.split('.').next()).map(str::to_owned);
        (argument.kind == "global_buffer").then_some(PointerParameter { index, offset, name })
    }

    fn metadata(&self) -> Metadata {
        let offset_of = |kind| self.arguments.iter().find(|argument| argument.kind == kind)?.offset;
        let largest = Metadata::default().max_workgroup_size;
        Metadata {
            max_workgroup_size: if self.max_workgroup_size == 0 {
                largest
            } else {
                self.max_workgroup_size.min(largest)
            },
            has_dynamic_stack: self.has_dynamic_stack,
            has_dynamic_lds: self.arguments.iter().any(|argument| argument.kind == "hidden_dynamic_lds_size"),
            kernarg_bytes: self.kernarg_bytes,
            multigrid_sync_offset: offset_of("hidden_multigrid_sync_arg"),
            hostcall_offset: offset_of("hidden_hostcall_buffer"),
            parameters: self.arguments.iter().filter(|argument| !argument.kind.starts_with("hidden_")).count(),
            pointers: (0..)
                .zip(&self.arguments)
                .filter_map(|(index, argument)| self.pointer(index, argument))
                .collect(),
        }
    }
}

pub(super) fn read(file: &ElfFile) -> Result<ByKernel, ObjectError> {
    let mut by_kernel = ByKernel::default();
    for section in file.sections.iter() {
        let Some(notes) = section.notes(LE, file.bytes).field("the .note section")? else { continue };
        for note in notes {
            let note = note.field("a note's header (n_namesz, n_descsz)")?;
            if note.name() != NOTE_NAME || note.n_type(LE) != NT_AMDGPU_METADATA {
                continue;
            }
            let mut reader = rmp_serde::Deserializer::from_read_ref(note.desc());
            reader.set_max_depth(16);
            for kernel in Note::deserialize(&mut reader).field("the NT_AMDGPU_METADATA note")?.kernels {
                let name = kernel.symbol.strip_suffix(DESCRIPTOR_SUFFIX).unwrap_or(kernel.symbol);
                by_kernel.insert(name.to_owned(), kernel.metadata());
            }
        }
    }
    Ok(by_kernel)
}
