//! Puts frames together into processes, notes and dispatches.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use super::dispatch::Dispatch;
use super::frames::{Frame, Frames, Key};
use crate::file::damage::{Damage, DamageKind};
use crate::file::frame::{self, Kind, MAX_SECTION_BYTES, MAX_TABLE_BYTES};
use crate::file::source::Source;
use crate::file::stored::{Metadata, Version};
use crate::model::footprint::Footprint;
use crate::model::host::HostCall;
use crate::model::kernel::Kernel;
use crate::model::metadata::{CallStack, DispatchBegin, LoadedKernel, Note, Omitted, Process, StackId};
use crate::model::table::SiteId;
use crate::model::validate;

/// A process is the same `Arc` wherever one pass over a trace names it, and so is a kernel.
pub enum Entry {
    /// The hook was loaded into this process.
    Process(Arc<Process>),
    Kernel(Arc<Kernel>),
    /// Dispatches come in the order in which they ended, and those that never did come last.
    Dispatch(Arc<Dispatch>),
    Omitted(Arc<Kernel>, Omitted),
    /// One of the omitted dispatches, with a [footprint](Dispatch::footprint) in place of its records.
    Summarised(Arc<Dispatch>),
    HostCall(Arc<LoggedCall>),
    Note(Arc<Process>, Note),
    /// What the launcher gave to [`crate::finish`]. A trace that lacks it has [`Entry::Damage`].
    Finish(String),
    Damage(Damage),
}

#[derive(Debug)]
pub struct LoggedCall {
    pub process: Arc<Process>,
    /// As in [`Dispatch::key`].
    pub process_id: u64,
    pub call: HostCall,
    pub called_from: Option<Arc<CallStack>>,
}

/// It takes intact frames, from a file or from recorders.
pub struct Assembler {
    version: Version,
    processes: HashMap<u64, Arc<Process>>,
    kernels: HashMap<Key, Arc<Kernel>>,
    stacks: HashMap<Key, Arc<CallStack>>,
    /// Version 1's kernels as their dispatches' ends leave them, by the address of the original, which is held too.
    refuted: HashMap<(usize, Vec<SiteId>), [Arc<Kernel>; 2]>,
    open: BTreeMap<Key, Dispatch>,
    /// One loss orphans many frames, and only the first is reported.
    has_orphans: bool,
}

impl Assembler {
    pub fn new(version: Version) -> Self {
        let (processes, kernels, stacks, refuted, open) = Default::default();
        Self { version, processes, kernels, stacks, refuted, open, has_orphans: false }
    }

    pub fn accept(&mut self, frame: &Frame) -> Option<Entry> {
        self.entry(frame).unwrap_or_else(|kind| {
            let is_known = kind == DamageKind::Orphaned && mem::replace(&mut self.has_orphans, true);
            (!is_known).then_some(Entry::Damage(Damage { offset: frame.offset as u64, kind }))
        })
    }

    /// One of the dispatches that have not ended.
    pub fn next_cut(&mut self) -> Option<Arc<Dispatch>> {
        self.open.pop_first().map(|(_, dispatch)| dispatch.into())
    }

    fn metadata<T: Metadata>(&self, frame: &Frame) -> Result<T, DamageKind> {
        let may_be_large = matches!(frame.header.kind, Some(Kind::Kernel | Kind::Footprint));
        let limit = if may_be_large { MAX_TABLE_BYTES } else { MAX_SECTION_BYTES };
        let section = frame::only_section(&frame.source.all()[frame.payload()], limit);
        section.and_then(|bytes| T::decode(&bytes, self.version)).ok_or(DamageKind::Malformed)
    }

    /// A process whose own frame is lost, or did not fit under the size limit, has no name.
    fn process(&mut self, frame: &Frame) -> Arc<Process> {
        self.processes.entry(frame.header.process).or_default().clone()
    }

    fn stack(&self, frame: &Frame, id: Option<StackId>) -> Option<Arc<CallStack>> {
        self.stacks.get(&(frame.process(), id?.0)).cloned()
    }

    fn entry(&mut self, frame: &Frame) -> Result<Option<Entry>, DamageKind> {
        let key = frame.key();
        // What a reader may not skip is among the features, which were checked when the file was opened.
        let Some(kind) = frame.header.kind else { return Ok(None) };
        Ok(match kind {
            Kind::Features => None,
            Kind::Process => {
                let process = Arc::new(self.metadata(frame)?);
                self.processes.insert(key.0, Arc::clone(&process));
                Some(Entry::Process(process))
            }
            Kind::Kernel => {
                let LoadedKernel { library, table } = self.metadata(frame)?;
                let kernel = Arc::new(Kernel::new(table, library).map_err(DamageKind::Invalid)?);
                self.kernels.insert(key, kernel.clone());
                Some(Entry::Kernel(kernel))
            }
            Kind::Stack => {
                self.stacks.insert(key, Arc::new(self.metadata(frame)?));
                None
            }
            Kind::Begin => {
                let DispatchBegin { kernel: number, launch } = self.metadata(frame)?;
                validate::launch(&launch).map_err(DamageKind::Invalid)?;
                let kernel = self.kernels.get(&(key.0, number)).ok_or(DamageKind::Orphaned)?.clone();
                let mut dispatch = Dispatch::new(frame.clone(), self.process(frame), kernel, number, launch);
                dispatch.launched_from = self.stack(frame, dispatch.launch.stack);
                self.open.insert(key, dispatch).map(|cut| Entry::Dispatch(cut.into()))
            }
            Kind::Block => {
                self.open.get_mut(&key).ok_or(DamageKind::Orphaned)?.add_block(frame.clone());
                None
            }
            Kind::End => {
                let end = self.metadata(frame)?;
                let mut dispatch = self.open.remove(&key).ok_or(DamageKind::Orphaned)?.ended(frame.clone(), &end);
                if !end.refuted_polls.is_empty() {
                    let known = self.refuted.entry((Arc::as_ptr(&dispatch.kernel).addr(), end.refuted_polls.clone()));
                    let derive =
                        || [dispatch.kernel.clone(), Arc::new(dispatch.kernel.without_polls(&end.refuted_polls))];
                    dispatch.kernel = known.or_insert_with(derive)[1].clone();
                }
                Some(Entry::Dispatch(dispatch.into()))
            }
            Kind::Footprint => {
                let footprint: Footprint = self.metadata(frame)?;
                let mut dispatch = self.open.remove(&key).ok_or(DamageKind::Orphaned)?.beginning(0);
                if !footprint.is_valid(dispatch.table().sites.len()) {
                    return Err(DamageKind::Malformed);
                }
                dispatch.footprint = Some(Arc::new(footprint));
                Some(Entry::Summarised(dispatch.into()))
            }
            Kind::HostCall => {
                let call: HostCall = self.metadata(frame)?;
                let (process, called_from) = (self.process(frame), self.stack(frame, call.stack));
                Some(Entry::HostCall(Arc::new(LoggedCall { process, process_id: key.0, call, called_from })))
            }
            Kind::Note => Some(Entry::Note(self.process(frame), self.metadata(frame)?)),
            Kind::Omitted => {
                Some(Entry::Omitted(self.kernels.get(&key).ok_or(DamageKind::Orphaned)?.clone(), self.metadata(frame)?))
            }
            Kind::Finish => Some(Entry::Finish(self.metadata(frame)?)),
        })
    }
}

/// Those of a file.
pub struct Entries {
    frames: Frames,
    assembler: Assembler,
    file_bytes: usize,
    is_finished: bool,
    /// Damage that is to be the next entry.
    pending: Option<Damage>,
}

impl Entries {
    pub(super) fn new(source: Arc<Source>, intact_end: usize, version: Version) -> Self {
        let (file_bytes, frames) = (source.all().len(), Frames::new(source, intact_end));
        Self { frames, assembler: Assembler::new(version), file_bytes, is_finished: false, pending: None }
    }

    fn finish(&mut self, mark: &Frame) {
        self.is_finished = true;
        if mark.header.subject != mark.offset as u64 {
            self.pending = Some(Damage { offset: mark.offset as u64, kind: DamageKind::Moved });
        } else if mark.payload().end != self.file_bytes {
            self.pending = Some(Damage { offset: mark.payload().end as u64, kind: DamageKind::Continued });
        }
    }
}

impl Iterator for Entries {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        if let Some(damage) = self.pending.take() {
            return Some(Entry::Damage(damage));
        }
        while let Some(frame) = self.frames.next() {
            let frame = match frame {
                Ok(frame) => frame,
                Err(damage) => return Some(Entry::Damage(damage)),
            };
            let Some(entry) = self.assembler.accept(&frame) else { continue };
            if matches!(entry, Entry::Finish(_)) {
                self.finish(&frame);
            }
            return Some(entry);
        }
        if !mem::replace(&mut self.is_finished, true) {
            return Some(Entry::Damage(Damage { offset: self.file_bytes as u64, kind: DamageKind::Unfinished }));
        }
        self.assembler.next_cut().map(Entry::Dispatch)
    }
}
