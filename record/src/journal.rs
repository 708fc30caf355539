//! What the program's own threads write. It leaves the process at once, so that no ending can hide a launch.

use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, io, process};

use consan_trace::connection::Greeting;
use consan_trace::host::HostCall;
use consan_trace::request::{Request, Status};
use consan_trace::table::KernelTable;
use consan_trace::{CallStack, Launch, Note, OpenDispatch, Process, StackId, Tally, WriteError, Writer, WrittenKernel};

use crate::status::StatusFile;
use crate::support::{lock, without_file_size_signal};

/// Open MPI, PMIx, MPICH, MVAPICH, Cray, PyTorch and Slurm. A scheduler comes last, since the others run inside it.
const RANK_VARIABLES: [&str; 7] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "RANK", "SLURM_PROCID"];

const MAX_LABEL_CHARACTERS: usize = 1000;

/// After this many, tallies are at least [`TALLY_INTERVAL`] apart, so that skipped dispatches cost next to nothing.
const PROMPT_TALLIES: u32 = 100;
const TALLY_INTERVAL: Duration = Duration::from_secs(1);

/// Why a dispatch ran unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    Kernel,
    Library,
    Dispatches,
    PerKernel,
    Workgroups,
    Program,
    NothingToCheck,
    NotRewritten,
}

pub struct Journal {
    status: StatusFile,
    state: Mutex<State>,
}

struct State {
    writer: Writer,
    tally: Tally,
    written_tally: Tally,
    tallies_written: u32,
    last_tally: Instant,
}

impl Journal {
    pub fn open(request: &Request, status: StatusFile) -> io::Result<Self> {
        let process = Process {
            pid: process::id(),
            host: fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned(),
            program: env::current_exe().unwrap_or_default().to_string_lossy().into_owned(),
            rank: RANK_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok()),
            scope: request.scope,
        };
        let open = || match &request.socket_folder {
            Some(folder) => Writer::to_launcher(Greeting::Frames.send(Path::new(folder))?, &process),
            None => Writer::open(Path::new(&request.trace_path), &process, request.max_trace_bytes),
        };
        let (writer, tally) = (without_file_size_signal(open)?, Tally::default());
        let state = State { writer, tally, written_tally: tally, tallies_written: 0, last_tally: Instant::now() };
        Ok(Self { status, state: Mutex::new(state) })
    }

    pub fn another_writer(&self) -> Writer {
        lock(&self.state).writer.clone()
    }

    pub fn announce_hook(&self) {
        self.status.append(&Status::Hooked { pid: process::id() });
    }

    pub fn announce_queue(&self, address: u64) {
        self.status.append(&Status::Queue { pid: process::id(), address });
    }

    /// Whether the size limit or a failed write has ended the recording.
    pub fn has_stopped(&self) -> bool {
        lock(&self.state).writer.has_stopped()
    }

    pub fn fail(&self, reason: &dyn Display) {
        self.status.fail(reason);
    }

    pub fn fail_and_exit(&self, reason: &dyn Display) -> ! {
        self.status.fail_and_exit(reason)
    }

    pub fn note(&self, note: &Note) {
        log::info!("{note:?}");
        self.write_note(&mut lock(&self.state), note);
    }

    pub fn kernel(&self, table: KernelTable, library: &str) -> Result<WrittenKernel, WriteError> {
        self.write(&mut lock(&self.state), |writer| writer.kernel(table, library))
    }

    pub fn stack(&self, stack: &CallStack) -> Result<StackId, WriteError> {
        self.write(&mut lock(&self.state), |writer| writer.stack(stack))
    }

    pub fn host_call(&self, call: &HostCall) {
        log::trace!("{call:x?}");
        let written = self.write(&mut lock(&self.state), |writer| writer.host_call(call));
        if let Err(error @ WriteError::TooLarge) = written {
            self.fail(&format_args!("cannot record a call of `{}`: {error}", call.name));
        }
    }

    pub fn begin(&self, kernel: &WrittenKernel, mut launch: Launch) -> Result<Arc<OpenDispatch>, WriteError> {
        launch.label = launch.label.map(|label| label.chars().take(MAX_LABEL_CHARACTERS).collect());
        self.write(&mut lock(&self.state), |writer| OpenDispatch::begin(writer, kernel, launch))
    }

    pub fn count(&self, skip: Skip) {
        let mut state = lock(&self.state);
        let count = match skip {
            Skip::Kernel => &mut state.tally.skipped_by_kernel,
            Skip::Library => &mut state.tally.skipped_by_library,
            Skip::Dispatches => &mut state.tally.skipped_by_dispatches,
            Skip::PerKernel => &mut state.tally.skipped_by_per_kernel,
            Skip::Workgroups => &mut state.tally.skipped_by_workgroups,
            Skip::Program => &mut state.tally.skipped_by_program,
            Skip::NothingToCheck => &mut state.tally.nothing_to_check,
            Skip::NotRewritten => &mut state.tally.not_rewritten,
        };
        *count += 1;
        if *count == 1 {
            self.update_tally(&mut state);
        }
    }

    /// The program is about to wait for the GPU, and may end without warning afterwards.
    pub fn write_tally_if_due(&self) {
        let mut state = lock(&self.state);
        if state.tallies_written < PROMPT_TALLIES || state.last_tally.elapsed() >= TALLY_INTERVAL {
            self.update_tally(&mut state);
        }
    }

    pub fn write_tally(&self) {
        self.update_tally(&mut lock(&self.state));
    }

    fn update_tally(&self, state: &mut State) {
        if state.tally != state.written_tally {
            self.write_note(state, &Note::Tally(state.tally));
            state.written_tally = state.tally;
            state.tallies_written = state.tallies_written.saturating_add(1);
            state.last_tally = Instant::now();
        }
    }

    fn write_note(&self, state: &mut State, note: &Note) {
        // `write` has reported the only error that there can be.
        let _ = self.write(state, |writer| Ok(writer.note(note)?));
    }

    fn write<T>(
        &self,
        state: &mut State,
        write: impl FnOnce(&mut Writer) -> Result<T, WriteError>,
    ) -> Result<T, WriteError> {
        let written = without_file_size_signal(|| write(&mut state.writer));
        if let Err(error @ WriteError::Io(_)) = &written {
            self.fail(error);
        }
        written
    }
}
