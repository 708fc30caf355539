//! A launched kernel, and its clones.

use std::fmt::Display;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use consan_instrument::object::{CodeObject, Kernel, Metadata, ObjectError, demangle, expects_lds};
use consan_instrument::{Options, Outcome, Rewritten, rewrite};
use consan_trace::table::{Coverage, PointId};
use consan_trace::{Check, Note, WrittenKernel};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::object::LoadedObject;
use crate::device::Device;
use crate::hsa::LoadedKernel;
use crate::journal::{Journal, Skip};
use crate::process::Process;
use crate::selection::KernelIdentity;
use crate::support::{lock, on_own_stack, quote_lines};

/// HIP's kernels for copies, fills and the like.
const RUNTIME_PREFIX: &str = "__amd_rocclr_";
/// Workgroups that differ by less than the smallest wave can share a clone.
const WORKGROUP_GRANULE: u32 = 32;

pub enum KnownKernel {
    OfRuntime,
    Skipped(Skip),
    Selected(Box<SelectedKernel>),
}

pub struct SelectedKernel {
    pub identity: KernelIdentity,
    pub metadata: Metadata,
    /// LDS is allocated in blocks of this many bytes.
    pub lds_block: u32,
    kernel: Kernel,
    pub demangled: Arc<str>,
    target: String,
    library: String,
    clones: Mutex<FxHashMap<CloneShape, Result<Arc<KernelClone>, Skip>>>,
    has_lacked_lds: AtomicBool,
    has_noted_nothing: AtomicBool,
    has_noted_refusal: AtomicBool,
}

/// Everything about a launch that a clone depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CloneShape {
    pub workgroup_size: u32,
    pub private_bytes: u32,
    pub is_cooperative: bool,
    pub has_layers: bool,
}

pub struct KernelClone {
    pub code: LoadedKernel,
    pub written: WrittenKernel,
    pub private_bytes: u32,
}

impl KnownKernel {
    /// Notes a kernel that cannot be read.
    pub fn identify(process: &Process, load: &LoadedObject, kernel_object: u64) -> Self {
        let unreadable = |reason: &dyn Display| {
            note_nameless(&process.journal, kernel_object, load.library(), reason);
            Self::Skipped(Skip::NotRewritten)
        };
        load.read(|object| match object {
            Ok(object) => match object.kernel_at_descriptor(kernel_object.wrapping_sub(load.load_base)) {
                Some(kernel) => Self::select(process, load, object, kernel).unwrap_or_else(|error| unreadable(&error)),
                None => unreadable(&"its code object has no kernel symbol at that address"),
            },
            Err(ObjectError::UnsupportedTarget(target)) => {
                process.journal.note(&Note::UnsupportedTarget { target: target.0.clone() });
                Self::Skipped(Skip::NotRewritten)
            }
            Err(error) => unreadable(error),
        })
    }

    fn select(
        process: &Process,
        load: &LoadedObject,
        object: &CodeObject,
        kernel: &Kernel,
    ) -> Result<Self, ObjectError> {
        if kernel.name.starts_with(RUNTIME_PREFIX) {
            return Ok(Self::OfRuntime);
        }
        let demangled = demangle(&kernel.name);
        if !process.selector.kernels.selects_library(&load.library()) {
            return Ok(Self::Skipped(Skip::Library));
        }
        if !process.selector.kernels.selects(&kernel.name, &demangled) {
            return Ok(Self::Skipped(Skip::Kernel));
        }
        let code_hash = process.request.per_kernel.map_or(0, |_| hash_code(object, kernel));
        let mut metadata = object.metadata(kernel)?;
        if process.request.scope.records_global() {
            let _ = on_own_stack(|| object.name_pointers(kernel, &mut metadata));
        }
        Ok(Self::Selected(Box::new(SelectedKernel {
            identity: KernelIdentity { name: kernel.name.as_str().into(), code_hash },
            metadata,
            lds_block: object.target().facts().lds_block,
            kernel: kernel.clone(),
            demangled: demangled.into(),
            target: object.target().to_string(),
            library: load.library(),
            clones: Mutex::default(),
            has_lacked_lds: AtomicBool::new(false),
            has_noted_nothing: AtomicBool::new(false),
            has_noted_refusal: AtomicBool::new(false),
        })))
    }
}

pub fn note_nameless(journal: &Journal, kernel_object: u64, library: String, reason: &dyn Display) {
    let name = format!("the kernel at {kernel_object:#x}");
    let (reason, coverage) = (reason.to_string(), Coverage::default());
    journal.note(&Note::NotRewritten { demangled: name.clone(), name, library, reason, coverage });
}

fn hash_code(object: &CodeObject, kernel: &Kernel) -> u64 {
    let bytes = object.function_at(kernel.entry).map_or(0, |function| function.size as usize);
    FxBuildHasher.hash_one(object.code_at(kernel.entry).map(|code| &code[..bytes.min(code.len())]))
}

impl SelectedKernel {
    /// Rewrites and loads the kernel, if this is the first launch of its shape.
    pub fn clone_for(
        &self,
        process: &Process,
        device: &Device,
        load: &LoadedObject,
        launch: CloneShape,
    ) -> Result<Arc<KernelClone>, Skip> {
        let shape = CloneShape {
            workgroup_size: launch.workgroup_size.next_multiple_of(WORKGROUP_GRANULE),
            private_bytes: if self.metadata.has_dynamic_stack { launch.private_bytes } else { 0 },
            ..launch
        };
        lock(&self.clones)
            .entry(shape)
            .or_insert_with(|| self.make_clone(process, device, load, shape).map(Arc::new))
            .clone()
    }

    pub fn launched_without_lds(&self, journal: &Journal, load: &LoadedObject) {
        if !self.has_lacked_lds.swap(true, Ordering::Relaxed)
            && load.read(|object| object.is_ok_and(|object| expects_lds(object, &self.kernel)))
        {
            journal.note(&Note::LacksLds { name: self.kernel.name.clone(), demangled: self.demangled.to_string() });
        }
    }

    pub fn nothing_to_check(&self, journal: &Journal) -> Skip {
        if !self.has_noted_nothing.swap(true, Ordering::Relaxed) {
            let (name, demangled, target) = (self.kernel.name.clone(), self.demangled.to_string(), self.target.clone());
            journal.note(&Note::NothingToCheck { name, demangled, target, library: self.library.clone() });
        }
        Skip::NothingToCheck
    }

    pub fn refuse(&self, journal: &Journal, reason: &dyn Display, coverage: Coverage) -> Skip {
        if !self.has_noted_refusal.swap(true, Ordering::Relaxed) {
            journal.note(&Note::NotRewritten {
                name: self.kernel.name.clone(),
                demangled: self.demangled.to_string(),
                library: self.library.clone(),
                reason: reason.to_string(),
                coverage: Coverage { instrumented: 0, ..coverage },
            });
        }
        Skip::NotRewritten
    }

    fn make_clone(
        &self,
        process: &Process,
        device: &Device,
        load: &LoadedObject,
        shape: CloneShape,
    ) -> Result<KernelClone, Skip> {
        let journal = &process.journal;
        let options = Options {
            checks_global: process.request.scope.records_global(),
            checks_barriers: process.request.scope.checks.contains(Check::Barriers),
            load_base: load.load_base,
            ticket_counter: device.ticket_counter.address(),
            private_bytes: shape.private_bytes,
            workgroup_size: shape.workgroup_size,
            is_cooperative: shape.is_cooperative,
            has_layers: shape.has_layers,
        };
        let outcome = on_own_stack(|| {
            load.read(|object| {
                let object = object.map_err(|error| self.refuse(journal, error, Coverage::default()))?;
                rewrite(object, &self.kernel, &options).map_err(|error| self.refuse(journal, &error, error.coverage()))
            })
        });
        let outcome = outcome.map_err(|reason| self.refuse(journal, &reason, Coverage::default()))??;
        let Outcome::Cloned(rewritten) = outcome else { return Err(self.nothing_to_check(journal)) };
        let Rewritten { elf, mut table, private_bytes, .. } = rewritten;
        let coverage = table.coverage;
        log::info!(
            "`{}` has a clone for {} threads, with {} sites",
            self.demangled,
            shape.workgroup_size,
            coverage.sites
        );
        // A finding names the calls that lead to a barrier.
        let calls = table.contexts.iter().filter(|_| options.checks_barriers).filter_map(|context| context.call);
        let calls = FxHashSet::from_iter(calls.map(PointId::index));
        let calls = table.points.iter_mut().enumerate().filter_map(|(at, point)| calls.contains(&at).then_some(point));
        table.excerpts = quote_lines(table.sites.iter_mut().chain(calls).flat_map(|site| &mut site.frames));
        Ok(KernelClone {
            code: LoadedKernel::load(device.hsa, device.agent, elf)
                .map_err(|error| self.refuse(journal, &error, coverage))?,
            written: journal.kernel(table, &self.library).map_err(|error| self.refuse(journal, &error, coverage))?,
            private_bytes,
        })
    }
}
