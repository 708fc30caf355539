//! The launcher's end of a live recording: takes the recorders' frames, gives their entries, and writes the file.

use std::collections::hash_map::Entry as MapEntry;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::frame::{self, Kind, MAX_TABLE_BYTES};
use super::read::{Assembler, Dispatch, Entry, Frame, Key};
use super::source::{Residence, Source};
use super::stored::{Metadata, Version};
use super::write::{RESERVED_BYTES, finish};
use crate::model::footprint::Footprint;
use crate::model::metadata::{Note, Omitted};

/// Frames wait for a flush until they fill this.
const BUFFER_BYTES: usize = 64 << 10;

pub struct ReceiverOptions {
    /// Otherwise a dispatch reaches the file only through [`Receiver::keep`].
    pub keeps_all: bool,
    /// For all that is received, whether it is kept or not.
    pub max_bytes: Option<u64>,
    /// Once frames hold this much memory, further blocks stay in a file until they are read.
    pub most_resident_bytes: usize,
    /// Where that file goes, unless it is the trace.
    pub spill_folder: PathBuf,
}

pub struct Receiver {
    options: ReceiverOptions,
    file: Arc<File>,
    buffer: Vec<u8>,
    /// With what is in the buffer.
    file_bytes: u64,
    received_bytes: u64,
    residence: Residence,
    assembler: Assembler,
    spills: HashMap<Key, Spill>,
    /// By kernel.
    omitted: BTreeMap<Key, Omitted>,
    has_stopped: bool,
    is_finished: bool,
    failure: Option<io::Error>,
}

/// The later blocks of a dispatch, by their offsets in a file.
struct Spill {
    file: Arc<File>,
    offsets: Vec<u64>,
    bytes: u64,
}

impl Receiver {
    /// `file` must have been [started](crate::start), and be open for reading and appending.
    pub fn new(file: File, options: ReceiverOptions) -> io::Result<Self> {
        let file_bytes = file.metadata()?.len();
        Ok(Self {
            options,
            file: Arc::new(file),
            buffer: Vec::new(),
            file_bytes,
            received_bytes: file_bytes,
            residence: Residence::default(),
            assembler: Assembler::new(Version::Two),
            spills: HashMap::new(),
            omitted: BTreeMap::new(),
            has_stopped: false,
            is_finished: false,
            failure: None,
        })
    }

    /// Frames must be [read](Frame::read) with this.
    pub fn residence(&self) -> Residence {
        self.residence.clone()
    }

    /// Whether the size limit has ended the recording.
    pub fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    /// The first write that failed. The file then ends there, but entries still come.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    pub fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    /// [`Self::flush`] must follow.
    pub fn accept(&mut self, frame: Frame) -> Option<Entry> {
        if self.has_stopped {
            return None;
        }
        let frame = self.within_limit(frame);
        let (offset, kind) = (self.file_bytes, frame.header.kind);
        if self.options.keeps_all || !matches!(kind, Some(Kind::Begin | Kind::Block | Kind::End)) {
            self.write(frame.bytes());
        }
        let is_spilled = || self.spills.contains_key(&frame.key());
        if kind == Some(Kind::Block) && (self.residence.bytes() > self.options.most_resident_bytes || is_spilled()) {
            let spilled = self.spill(&frame, offset);
            return self.check(spilled).and(None);
        }
        if kind == Some(Kind::End) {
            self.recall(frame.key());
        }
        self.assembler.accept(&frame)
    }

    /// One of the dispatches that never ended, once no more frames will come.
    pub fn next_cut(&mut self) -> Option<Arc<Dispatch>> {
        Vec::from_iter(self.spills.keys().copied()).into_iter().for_each(|key| self.recall(key));
        self.assembler.next_cut()
    }

    /// [`Self::flush`] must follow.
    pub fn keep(&mut self, dispatch: &Dispatch) {
        if !self.options.keeps_all {
            dispatch.frames().for_each(|frame| self.write(frame.bytes()));
        }
    }

    /// Counts a clean dispatch in place of keeping it. [`Self::flush`] must follow if it has a footprint.
    pub fn omit(&mut self, dispatch: &Dispatch, accesses: u64, footprint: Option<&Footprint>) {
        if !self.options.keeps_all {
            if let Some(footprint) = footprint.map(Metadata::encode) {
                if footprint.len() > MAX_TABLE_BYTES {
                    return self.keep(dispatch);
                }
                let ((process, number), mut bytes) = (dispatch.key(), Vec::new());
                frame::push_frame(&mut bytes, Kind::Footprint, process, number, &[&footprint]);
                dispatch.frames().take(1).for_each(|begin| self.write(begin.bytes()));
                self.write(&bytes);
            }
            let omitted = self.omitted.entry(dispatch.kernel_key()).or_default();
            omitted.dispatches += 1;
            omitted.workgroups += dispatch.launch.selected_workgroup_count();
            omitted.accesses += accesses;
            omitted.selected_workgroups.clone_from(&dispatch.launch.selected_workgroups);
        }
    }

    pub fn flush(&mut self) {
        if !self.buffer.is_empty() {
            let written = (&*self.file).write_all(&self.buffer);
            self.buffer.clear();
            self.check(written);
        }
    }

    /// Ends the file, unless an earlier call has.
    pub fn finish(&mut self, summary: &str) {
        for ((process, kernel), omitted) in std::mem::take(&mut self.omitted) {
            let mut bytes = Vec::new();
            frame::push_frame(&mut bytes, Kind::Omitted, process, kernel, &[&omitted.encode()]);
            self.write(&bytes);
        }
        self.flush();
        if !std::mem::replace(&mut self.is_finished, true) && self.failure.is_none() {
            let finished = finish(&self.file, summary).and_then(|()| self.file.metadata());
            self.file_bytes = self.check(finished).map_or(self.file_bytes, |file| file.len());
        }
    }

    /// The frame, or else the note that takes its place.
    fn within_limit(&mut self, frame: Frame) -> Frame {
        self.received_bytes += frame.bytes().len() as u64;
        let Some(bytes) = self.options.max_bytes.filter(|&most| self.received_bytes + RESERVED_BYTES > most) else {
            return frame;
        };
        self.has_stopped = true;
        let mut note = Vec::new();
        frame::push_frame(&mut note, Kind::Note, frame.process(), 0, &[&Note::SizeLimit { bytes }.encode()]);
        Frame::at(&Arc::new(Source::owned(note)), 0).expect("it was just written")
    }

    fn write(&mut self, bytes: &[u8]) {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            self.flush();
        }
        if self.failure.is_some() || self.is_finished {
            return;
        }
        self.file_bytes += bytes.len() as u64;
        if bytes.len() > BUFFER_BYTES {
            let written = (&*self.file).write_all(bytes);
            self.check(written);
        } else {
            self.buffer.extend_from_slice(bytes);
        }
    }

    /// `offset` is the block's in the trace, if all is kept.
    fn spill(&mut self, block: &Frame, offset: u64) -> io::Result<()> {
        let ReceiverOptions { keeps_all, spill_folder, .. } = &self.options;
        if self.failure.is_some() {
            return Ok(());
        }
        let spill = match self.spills.entry(block.key()) {
            MapEntry::Occupied(known) => known.into_mut(),
            MapEntry::Vacant(new) => {
                let file = if *keeps_all { self.file.clone() } else { tempfile::tempfile_in(spill_folder)?.into() };
                new.insert(Spill { file, offsets: Vec::new(), bytes: 0 })
            }
        };
        if !keeps_all {
            (&*spill.file).write_all(block.bytes())?;
        }
        spill.offsets.push(if *keeps_all { offset } else { spill.bytes });
        spill.bytes += block.bytes().len() as u64;
        Ok(())
    }

    /// Gives a dispatch its spilled blocks. Without all of them, it is incomplete.
    fn recall(&mut self, key: Key) {
        let Some(Spill { file, offsets, .. }) = self.spills.remove(&key) else { return };
        self.flush();
        let Some(source) = self.check(Source::map(&file)).map(Arc::new) else { return };
        for block in offsets.into_iter().map_while(|offset| Frame::at(&source, offset as usize)) {
            self.assembler.accept(&block);
        }
    }

    fn check<T>(&mut self, result: io::Result<T>) -> Option<T> {
        result.map_err(|error| _ = self.failure.get_or_insert(error)).ok()
    }
}
