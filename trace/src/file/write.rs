//! Sends frames to the launcher, or appends them to a file that other processes append to as well.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use super::stored::{Metadata, VERSION, v2};
use crate::file::frame::{self, BlockCompression, HEADER_BYTES, Header, Kind, MAX_SECTION_BYTES, MAX_TABLE_BYTES};
use crate::model::host::HostCall;
use crate::model::kernel::Kernel;
use crate::model::metadata::{CallStack, DispatchBegin, Launch, LoadedKernel, Note, Process, StackId};
use crate::model::table::KernelTable;
use crate::model::validate::{self, Invalid};

/// Frames wait for a flush until they fill this.
const BUFFER_BYTES: usize = 64 << 10;
/// What the size limit sets aside for its own note and the finish mark.
pub(super) const RESERVED_BYTES: u64 = 1 << 10;

/// Makes an empty file a trace.
pub fn start(mut file: &File) -> io::Result<()> {
    let mut start = frame::file_header(VERSION).to_vec();
    frame::push_frame(&mut start, Kind::Features, 0, 0, &[&v2::encode(&v2::FEATURES)]);
    file.write_all(&start)
}

/// Marks the trace as finished, with what only the launcher knows of the run. `file` must be open for appending.
pub fn finish(mut file: &File, summary: &str) -> io::Result<()> {
    let mut mark = Vec::new();
    frame::push_frame(&mut mark, Kind::Finish, 0, file.metadata()?.len(), &[&summary.to_owned().encode()]);
    file.write_all(&mark)
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("cannot write the trace: {0}")]
    Io(#[from] io::Error),
    #[error("it cannot be described in a trace: {0}")]
    Invalid(#[from] Invalid),
    #[error("its description is too large for a trace")]
    TooLarge,
}

/// A kernel whose table is in the trace.
#[derive(Clone, Debug)]
pub struct WrittenKernel {
    number: u64,
    pub(crate) kernel: Arc<Kernel>,
}

impl WrittenKernel {
    pub fn table(&self) -> &KernelTable {
        self.kernel.table()
    }
}

enum Destination {
    File {
        file: File,
        max_bytes: Option<u64>,
    },
    /// A socket may split a write, so writers take turns.
    Launcher {
        socket: Mutex<UnixStream>,
        sent_bytes: AtomicU64,
    },
}

struct Shared {
    destination: Destination,
    process: u64,
    next_number: AtomicU64,
    has_stopped: AtomicBool,
}

/// One thread's way into the trace. Clones speak for the same process.
///
/// Its own methods write at once. What a packer gives it may wait for [`Self::flush`]. At the size limit, or
/// after an error has been returned once, it and its clones discard everything.
pub struct Writer {
    shared: Arc<Shared>,
    buffer: Vec<u8>,
}

impl Clone for Writer {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), buffer: Vec::new() }
    }
}

impl Writer {
    /// Joins a trace that [`start`] has begun. `max_bytes` limits the file as a whole.
    pub fn open(path: &Path, process: &Process, max_bytes: Option<u64>) -> io::Result<Self> {
        Self::with_id(File::options().append(true).open(path)?, random_id(), process, max_bytes)
    }

    /// Writing waits while the launcher does not read, and stops when it closes its end.
    pub fn to_launcher(socket: UnixStream, process: &Process) -> io::Result<Self> {
        Self::new(Destination::Launcher { socket: socket.into(), sent_bytes: 0.into() }, random_id(), process)
    }

    pub(crate) fn with_id(file: File, id: u64, process: &Process, max_bytes: Option<u64>) -> io::Result<Self> {
        Self::new(Destination::File { file, max_bytes }, id, process)
    }

    fn new(destination: Destination, id: u64, process: &Process) -> io::Result<Self> {
        let shared = Shared { destination, process: id, next_number: 0.into(), has_stopped: false.into() };
        let mut writer = Self { shared: Arc::new(shared), buffer: Vec::new() };
        writer.push(Kind::Process, 0, &[&process.encode()])?;
        writer.flush()?;
        Ok(writer)
    }

    /// Whether the size limit or an error has ended the recording.
    pub fn has_stopped(&self) -> bool {
        self.shared.has_stopped.load(Relaxed)
    }

    /// Whether it or a clone is sending now, and so may be waiting for the launcher. It is safe in a signal handler.
    pub fn is_sending(&self) -> bool {
        matches!(&self.shared.destination, Destination::Launcher { socket, .. } if socket.try_lock().is_err())
    }

    /// The process's id in its frames, and how many bytes of them have gone to the launcher.
    pub fn sent(&self) -> (u64, u64) {
        match &self.shared.destination {
            Destination::Launcher { sent_bytes, .. } => (self.shared.process, sent_bytes.load(Relaxed)),
            Destination::File { .. } => (self.shared.process, 0),
        }
    }

    pub fn note(&mut self, note: &Note) -> io::Result<()> {
        self.push(Kind::Note, 0, &[&note.encode()])?;
        self.flush()
    }

    pub fn host_call(&mut self, call: &HostCall) -> Result<(), WriteError> {
        self.introduce(Kind::HostCall, &call.encode(), MAX_SECTION_BYTES).map(drop)
    }

    /// `library` is the file that the kernel was loaded from, or empty.
    pub fn kernel(&mut self, table: KernelTable, library: &str) -> Result<WrittenKernel, WriteError> {
        let loaded = LoadedKernel { library: library.to_owned(), table };
        let description = loaded.encode();
        let kernel = Kernel::new(loaded.table, loaded.library)?;
        let number = self.introduce(Kind::Kernel, &description, MAX_TABLE_BYTES)?;
        Ok(WrittenKernel { number, kernel: Arc::new(kernel) })
    }

    pub fn stack(&mut self, stack: &CallStack) -> Result<StackId, WriteError> {
        self.introduce(Kind::Stack, &stack.encode(), MAX_SECTION_BYTES).map(StackId)
    }

    /// Returns the dispatch's number. From here on, the trace is incomplete until the dispatch has an end frame.
    pub(crate) fn begin(&mut self, kernel: &WrittenKernel, launch: &Launch) -> Result<u64, WriteError> {
        validate::launch(launch)?;
        let begin = DispatchBegin { kernel: kernel.number, launch: launch.clone() };
        self.introduce(Kind::Begin, &begin.encode(), MAX_SECTION_BYTES)
    }

    fn introduce(&mut self, kind: Kind, description: &[u8], limit: usize) -> Result<u64, WriteError> {
        if description.len() > limit {
            return Err(WriteError::TooLarge);
        }
        let number = self.shared.next_number.fetch_add(1, Relaxed);
        self.push(kind, number, &[description])?;
        self.flush()?;
        Ok(number)
    }

    pub(crate) fn push(&mut self, kind: Kind, subject: u64, sections: &[&[u8]]) -> io::Result<()> {
        self.push_with(|out, process| frame::push_frame(out, kind, process, subject, sections))
    }

    pub(crate) fn push_block(
        &mut self,
        dispatch: u64,
        sections: [&[u8]; 3],
        compression: &mut BlockCompression,
    ) -> io::Result<()> {
        self.push_with(|out, process| compression.push_frame(out, process, dispatch, sections))
    }

    fn push_with(&mut self, push_frame: impl FnOnce(&mut Vec<u8>, u64)) -> io::Result<()> {
        if !self.has_stopped() {
            push_frame(&mut self.buffer, self.shared.process);
        }
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Hands the waiting frames to the kernel in one write, so that they outlive the process.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = if self.buffer.is_empty() || self.has_stopped() { Ok(()) } else { self.write() };
        self.buffer.clear();
        self.buffer.shrink_to(16 * BUFFER_BYTES);
        written.inspect_err(|_| self.shared.has_stopped.store(true, Relaxed))
    }

    fn write(&mut self) -> io::Result<()> {
        let (mut file, max_bytes) = match &self.shared.destination {
            Destination::File { file, max_bytes } => (file, *max_bytes),
            Destination::Launcher { socket, sent_bytes } => {
                match socket.lock().unwrap_or_else(PoisonError::into_inner).write_all(&self.buffer) {
                    Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                        self.shared.has_stopped.store(true, Relaxed)
                    }
                    sent => sent.map(|()| _ = sent_bytes.fetch_add(self.buffer.len() as u64, Relaxed))?,
                }
                return Ok(());
            }
        };
        if let Some(bytes) = max_bytes {
            let room = bytes.saturating_sub(file.metadata()?.len() + RESERVED_BYTES);
            if self.buffer.len() as u64 > room {
                self.buffer.truncate(whole_frames(&self.buffer, room as usize));
                self.shared.has_stopped.store(true, Relaxed);
                let note = Note::SizeLimit { bytes }.encode();
                frame::push_frame(&mut self.buffer, Kind::Note, self.shared.process, 0, &[&note]);
            }
        }
        file.write_all(&self.buffer)
    }
}

fn random_id() -> u64 {
    // A forked child inherits the hasher's keys, so they alone would not do.
    RandomState::new().hash_one((std::process::id(), SystemTime::now()))
}

/// The length of the leading frames that fit in `room`.
fn whole_frames(frames: &[u8], room: usize) -> usize {
    let next = |&end: &usize| Some(end + HEADER_BYTES + Header::parse(&frames[end..])?.payload_bytes);
    std::iter::successors(Some(0), next).take_while(|&end| end <= room).last().unwrap_or(0)
}
