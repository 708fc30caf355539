//! A launched kernel, and its clones.

use std::fmt::Display;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use consan_instrument::object::{CodeObject, Kernel, Metadata, ObjectError, demangle};
use consan_instrument::{Options, Outcome, Rewritten, rewrite};
use consan_trace::table::Coverage;
use consan_trace::{Note, WrittenKernel};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::device::Device;
use crate::hsa::LoadedKernel;
use crate::journal::{Journal, Skip};
use crate::loads::Load;
use crate::process::Process;
use crate::selection::KernelIdentity;
use crate::session::Session;
use crate::{catch_panic, lock, signals, source};

/// HIP's kernels for copies, fills and the like.
const RUNTIME_PREFIX: &str = "__amd_rocclr_";
const REWRITER_STACK_BYTES: usize = 16 << 20;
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
    demangled: String,
    target: String,
    library: String,
    clones: Mutex<FxHashMap<Shape, Result<Arc<KernelClone>, Skip>>>,
    has_noted_nothing: AtomicBool,
    has_noted_refusal: AtomicBool,
}

/// Everything about a launch that a clone depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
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
    pub fn identify(process: &Process, load: &Load, kernel_object: u64) -> Self {
        let unreadable = |reason: &dyn Display| {
            note_nameless(&process.journal, kernel_object, load.library(), reason);
            Self::Skipped(Skip::NotRewritten)
        };
        load.with_object(|object| match object {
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

    fn select(process: &Process, load: &Load, object: &CodeObject, kernel: &Kernel) -> Result<Self, ObjectError> {
        if kernel.name.starts_with(RUNTIME_PREFIX) {
            return Ok(Self::OfRuntime);
        }
        let demangled = demangle(&kernel.name);
        if !process.selector.kernels.selects(&kernel.name, &demangled) {
            return Ok(Self::Skipped(Skip::Kernel));
        }
        let code_hash = process.request.per_kernel.map_or(0, |_| hash_code(object, kernel));
        Ok(Self::Selected(Box::new(SelectedKernel {
            identity: KernelIdentity { name: kernel.name.as_str().into(), code_hash },
            metadata: object.metadata(kernel)?,
            lds_block: object.target().facts().lds_block,
            kernel: kernel.clone(),
            demangled,
            target: object.target().to_string(),
            library: load.library(),
            clones: Mutex::default(),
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
        session: &'static Session,
        device: &Device,
        load: &Load,
        launch: Shape,
    ) -> Result<Arc<KernelClone>, Skip> {
        let shape = Shape {
            workgroup_size: launch.workgroup_size.next_multiple_of(WORKGROUP_GRANULE),
            private_bytes: if self.metadata.has_dynamic_stack { launch.private_bytes } else { 0 },
            ..launch
        };
        lock(&self.clones)
            .entry(shape)
            .or_insert_with(|| self.make_clone(session, device, load, shape).map(Arc::new))
            .clone()
    }

    pub fn nothing_to_check(&self, journal: &Journal) -> Skip {
        if !self.has_noted_nothing.swap(true, Ordering::Relaxed) {
            let (name, demangled, target) = (self.kernel.name.clone(), self.demangled.clone(), self.target.clone());
            journal.note(&Note::NothingToCheck { name, demangled, target });
        }
        Skip::NothingToCheck
    }

    pub fn refuse(&self, journal: &Journal, reason: &dyn Display, coverage: Coverage) -> Skip {
        if !self.has_noted_refusal.swap(true, Ordering::Relaxed) {
            journal.note(&Note::NotRewritten {
                name: self.kernel.name.clone(),
                demangled: self.demangled.clone(),
                library: self.library.clone(),
                reason: reason.to_string(),
                coverage: Coverage { instrumented: 0, ..coverage },
            });
        }
        Skip::NotRewritten
    }

    fn make_clone(
        &self,
        session: &'static Session,
        device: &Device,
        load: &Load,
        shape: Shape,
    ) -> Result<KernelClone, Skip> {
        let journal = &session.process.journal;
        let options = Options {
            checks_global: session.process.request.checks_global,
            load_base: load.load_base,
            ticket_counter: device.ticket_counter.address(),
            private_bytes: shape.private_bytes,
            workgroup_size: shape.workgroup_size,
            is_cooperative: shape.is_cooperative,
            has_layers: shape.has_layers,
        };
        let outcome = on_own_stack(|| {
            load.with_object(|object| {
                let object = object.map_err(|error| self.refuse(journal, error, Coverage::default()))?;
                rewrite(object, &self.kernel, &options).map_err(|error| self.refuse(journal, &error, error.coverage()))
            })
        });
        let outcome = outcome.map_err(|reason| self.refuse(journal, &reason, Coverage::default()))??;
        let Outcome::Cloned(rewritten) = outcome else { return Err(self.nothing_to_check(journal)) };
        let Rewritten { elf, mut table, private_bytes, .. } = rewritten;
        let coverage = table.coverage;
        table.excerpts = source::quote_lines(table.sites.iter_mut().flat_map(|site| &mut site.frames));
        Ok(KernelClone {
            code: LoadedKernel::load(&session.hsa, device.agent, elf)
                .map_err(|error| self.refuse(journal, &error, coverage))?,
            written: journal.kernel(table, &self.library).map_err(|error| self.refuse(journal, &error, coverage))?,
            private_bytes,
        })
    }
}

/// The launching thread's stack may be small.
fn on_own_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("consan-rewrite".to_owned()).stack_size(REWRITER_STACK_BYTES);
        let worker = signals::with_all_blocked(|| builder.spawn_scoped(scope, || catch_panic(work)));
        let worker = worker.map_err(|error| format!("cannot start a thread: {error}"))?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
