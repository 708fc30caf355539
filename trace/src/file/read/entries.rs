//! Puts frames together into processes, notes and dispatches.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::dispatch::Dispatch;
use super::frames::{Frame, Frames};
use crate::file::damage::{Damage, DamageKind};
use crate::file::frame::{self, Kind, MAX_SECTION_BYTES, MAX_TABLE_BYTES};
use crate::file::source::Source;
use crate::file::stored::{Metadata, Version};
use crate::model::kernel::Kernel;
use crate::model::metadata::{CallStack, DispatchBegin, LoadedKernel, Note, Process};
use crate::model::validate;

/// A process is the same `Arc` wherever one pass over a trace names it, and so is a kernel.
pub enum Entry {
    /// The hook was loaded into this process.
    Process(Arc<Process>),
    Kernel(Arc<Kernel>),
    /// Dispatches come in the order in which they ended, and those that never did come last.
    Dispatch(Dispatch),
    Note(Arc<Process>, Note),
    /// What the launcher gave to [`crate::finish`]. A trace that lacks it has [`Entry::Damage`].
    Finish(String),
    Damage(Damage),
}

/// A process's id, and a number in it.
type Key = (u64, u64);

pub struct Entries {
    source: Arc<Source>,
    version: Version,
    frames: Frames,
    processes: HashMap<u64, Arc<Process>>,
    kernels: HashMap<Key, Arc<Kernel>>,
    stacks: HashMap<Key, Arc<CallStack>>,
    open: BTreeMap<Key, Dispatch>,
    is_finished: bool,
    /// Damage that is to be the next entry.
    pending: Option<Damage>,
    /// One loss orphans many frames, and only the first is reported.
    has_orphans: bool,
}

impl Entries {
    pub(super) fn new(source: Arc<Source>, version: Version) -> Self {
        Self {
            source,
            version,
            frames: Frames::new(),
            processes: HashMap::new(),
            kernels: HashMap::new(),
            stacks: HashMap::new(),
            open: BTreeMap::new(),
            is_finished: false,
            pending: None,
            has_orphans: false,
        }
    }

    fn metadata<T: Metadata>(&self, frame: &Frame) -> Result<T, DamageKind> {
        let limit = if frame.header.kind == Some(Kind::Kernel) { MAX_TABLE_BYTES } else { MAX_SECTION_BYTES };
        let section = frame::only_section(&self.source.all()[frame.payload.clone()], limit);
        section.and_then(|bytes| T::decode(&bytes, self.version)).ok_or(DamageKind::Malformed)
    }

    /// A process whose own frame is lost, or did not fit under the size limit, has no name.
    fn process(&mut self, frame: &Frame) -> Arc<Process> {
        self.processes.entry(frame.header.process).or_default().clone()
    }

    fn accept(&mut self, frame: &Frame) -> Result<Option<Entry>, DamageKind> {
        let key = (frame.header.process, frame.header.subject);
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
                let DispatchBegin { kernel, launch } = self.metadata(frame)?;
                validate::launch(&launch).map_err(DamageKind::Invalid)?;
                let kernel = self.kernels.get(&(key.0, kernel)).ok_or(DamageKind::Orphaned)?.clone();
                let mut dispatch = Dispatch::new(self.source.clone(), self.process(frame), kernel, launch);
                dispatch.launched_from = dispatch.launch.stack.and_then(|id| self.stacks.get(&(key.0, id.0)).cloned());
                self.open.insert(key, dispatch).map(Entry::Dispatch)
            }
            Kind::Block => {
                self.open.get_mut(&key).ok_or(DamageKind::Orphaned)?.add_block(frame.payload.clone());
                None
            }
            Kind::End => {
                let end = self.metadata(frame)?;
                Some(Entry::Dispatch(self.open.remove(&key).ok_or(DamageKind::Orphaned)?.ended(end)))
            }
            Kind::Note => Some(Entry::Note(self.process(frame), self.metadata(frame)?)),
            Kind::Finish => {
                let summary = self.metadata(frame)?;
                self.is_finished = true;
                if frame.header.subject != frame.offset as u64 {
                    self.pending = Some(Damage { offset: frame.offset as u64, kind: DamageKind::Moved });
                } else if frame.payload.end != self.source.all().len() {
                    self.pending = Some(Damage { offset: frame.payload.end as u64, kind: DamageKind::Continued });
                }
                Some(Entry::Finish(summary))
            }
        })
    }
}

impl Iterator for Entries {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        if let Some(damage) = self.pending.take() {
            return Some(Entry::Damage(damage));
        }
        while let Some(frame) = self.frames.next(&self.source) {
            let frame = match frame {
                Ok(frame) => frame,
                Err(damage) => return Some(Entry::Damage(damage)),
            };
            match self.accept(&frame) {
                Ok(None) => {}
                Ok(entry) => return entry,
                Err(DamageKind::Orphaned) if self.has_orphans => {}
                Err(kind) => {
                    self.has_orphans |= kind == DamageKind::Orphaned;
                    return Some(Entry::Damage(Damage { offset: frame.offset as u64, kind }));
                }
            }
        }
        if !std::mem::replace(&mut self.is_finished, true) {
            let offset = self.source.all().len() as u64;
            return Some(Entry::Damage(Damage { offset, kind: DamageKind::Unfinished }));
        }
        self.open.pop_first().map(|(_, dispatch)| Entry::Dispatch(dispatch))
    }
}
