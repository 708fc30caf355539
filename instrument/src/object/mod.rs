//! AMDGPU code objects, and the bundles, executables and libraries that carry them.

mod bundle;
mod clone;
mod container;
mod dwarf;
mod error;
mod file;
mod image;
mod kpack;
mod lds;
mod lds_use;
mod metadata;
mod processor;
mod symbols;
mod taken;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, OnceLock, PoisonError};

use consan_isa::Target;
use consan_trace::table::{Frame, LdsVariable};
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::FileHeader;

pub use container::{images, kpack_reference, processors};
pub use error::ObjectError;
pub use image::Image;
pub use kpack::KpackReference;
pub use lds_use::expects_lds;
pub use metadata::Metadata;
pub use symbols::{Function, Kernel, demangle};

use dwarf::DebugInfo;
use file::{ELFOSABI_AMDGPU_HSA, ElfFile, elf_header};

/// `e_ident[EI_ABIVERSION]` is the code object version less this.
const ABI_VERSION_BIAS: u32 = 2;

/// A linked AMDGPU ELF. Parsing reads only headers and kernel descriptors; the rest is read when first asked for.
///
/// Every address here is an ELF address: add the load base for a run-time one.
pub struct CodeObject<'a> {
    file: ElfFile<'a>,
    target: Target,
    /// By descriptor address.
    kernels: Vec<Kernel>,
    functions: OnceLock<Vec<symbols::Span>>,
    taken_functions: OnceLock<Vec<u64>>,
    metadata: OnceLock<Result<metadata::ByKernel, ObjectError>>,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
}

impl<'a> CodeObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ObjectError> {
        let header = elf_header(bytes)?;
        if header.e_machine(LE) != elf::EM_AMDGPU || header.e_ident.os_abi != ELFOSABI_AMDGPU_HSA {
            return Err(ObjectError::NotCodeObject);
        }
        let version = u32::from(header.e_ident.abi_version) + ABI_VERSION_BIAS;
        if !(4..=6).contains(&version) {
            return Err(ObjectError::UnsupportedVersion(version));
        }
        let target = processor::name(header.e_flags(LE)).parse()?;
        if header.e_type(LE) != elf::ET_DYN {
            return Err(ObjectError::NotLinked);
        }
        let file = ElfFile::new(bytes, header)?;
        Ok(Self {
            target,
            kernels: symbols::kernels(&file)?,
            file,
            functions: OnceLock::new(),
            taken_functions: OnceLock::new(),
            metadata: OnceLock::new(),
            debug_info: OnceLock::new(),
        })
    }

    /// Generic code is rewritten for the processor that runs it, whose registers, LDS and hazards are the ones that
    /// count. Other code stays as it is.
    pub fn loaded_on(self, processor: &str) -> Result<Self, ObjectError> {
        let is_generic = processor::name(self.file.header.e_flags(LE)) != self.target.name();
        Ok(Self { target: if is_generic { processor.parse()? } else { self.target }, ..self })
    }

    /// For generic code, the first member of its family, or what [`Self::loaded_on`] was given.
    pub fn target(&self) -> Target {
        self.target
    }

    /// In the order of their descriptors.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn kernel_at_descriptor(&self, address: u64) -> Option<&Kernel> {
        let index = self.kernels.binary_search_by_key(&address, |kernel| kernel.descriptor_address).ok()?;
        Some(&self.kernels[index])
    }

    /// The bytes from `address` to the end of its executable section. Never empty.
    pub fn code_at(&self, address: u64) -> Option<&'a [u8]> {
        self.file.code_at(address)
    }

    /// In address order. A symbol with no size, as is usual in assembly, reaches to the next function.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.function_spans().iter().map(symbols::Span::function)
    }

    /// The function or kernel that contains `address`.
    pub fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let spans = self.function_spans();
        let function = spans[spans.partition_point(|span| span.start <= address).checked_sub(1)?].function();
        (address - function.start < function.size).then_some(function)
    }

    /// The functions that a pointer in memory may lead to, in address order.
    pub fn taken_functions(&self) -> &[u64] {
        self.taken_functions
            .get_or_init(|| taken::functions(&self.file, self.target, &self.kernels, self.function_spans()))
    }

    /// What the object's notes say of a kernel. One that they leave out, as plain HSA allows, gets the defaults.
    pub fn metadata(&self, kernel: &Kernel) -> Result<Metadata, ObjectError> {
        let by_kernel = self.metadata.get_or_init(|| metadata::read(&self.file)).as_ref().map_err(Clone::clone)?;
        Ok(by_kernel.get(&kernel.name).cloned().unwrap_or_default())
    }

    /// Where an instruction comes from, innermost first. Empty where debug information is absent or damaged.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = self.with_debug_info(|info| info.frames(address));
        // Line tables alone leave out a function that has nothing inlined into it.
        if let Some(outermost) = frames.last_mut().filter(|frame| frame.function.is_empty())
            && let Some(function) = self.function_at(address)
        {
            outermost.function = demangle(function.name);
        }
        frames
    }

    /// Names the pointers as the debug information does, if that lists the same number of parameters.
    pub fn name_pointers(&self, kernel: &Kernel, metadata: &mut Metadata) {
        let names = self.with_debug_info(|info| info.parameter_names(kernel.entry));
        for pointer in metadata.pointers.iter_mut().filter(|_| names.len() == metadata.parameters) {
            pointer.name = names.get(pointer.index as usize).cloned().flatten().or(pointer.name.take());
        }
    }

    /// The kernel's static LDS variables, by address. Empty unless their layout is certain.
    pub fn lds_variables(&self, kernel: &Kernel) -> Vec<LdsVariable> {
        self.with_debug_info(|info| lds::variables(info, kernel))
    }

    /// A loadable code object that holds one kernel, under the name of `kernel`, whose entry is the start of `code`.
    /// The code must not depend on where it is loaded.
    pub fn write_clone(&self, kernel: &Kernel, descriptor: [u8; 64], code: &[u8]) -> Vec<u8> {
        clone::write(self.file.header, kernel, descriptor, code)
    }

    fn function_spans(&self) -> &[symbols::Span] {
        self.functions.get_or_init(|| symbols::functions(&self.file, &self.kernels))
    }

    fn with_debug_info<T>(&self, read: impl FnOnce(&mut DebugInfo) -> Option<Vec<T>>) -> Vec<T> {
        let info = self.debug_info.get_or_init(|| DebugInfo::load(&self.file).map(Mutex::new));
        info.as_ref()
            .and_then(|info| read(&mut info.lock().unwrap_or_else(PoisonError::into_inner)))
            .unwrap_or_default()
    }
}
