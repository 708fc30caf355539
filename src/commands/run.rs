//! `consan run`.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{process, thread};

use clap::Args;
use consan_instrument::object::demangle;
use consan_trace::request::{Ranges, Request};
use consan_trace::{Checks, Scope};

use crate::error::Error;
use crate::launch::device::{self, Device};
use crate::launch::{DeviceOptions, HeldSignals, Launch, Outcome, SimOptions, TraceFile};
use crate::live::{Session, Settings, serve};
use crate::options::{CheckedMemory, Jobs, KernelFilters, LibraryFilters, Program, checks, output_path, size, time};
use crate::output::Files;
use crate::publish::Publisher;
use crate::report::english::counted;
use crate::report::{LaunchNote, Report, Selection, assemble};
use crate::status::Status;
use crate::terminal::{self, Console};

/// Run a program, check its kernels, and report
#[derive(Debug, Args)]
#[command(override_usage = "consan run [OPTIONS] -- <PROGRAM>...")]
pub struct Run {
    #[command(flatten)]
    device: DeviceOptions,
    /// Any of races, bounds, uninit, barriers, streams and lanes, with commas; `all` leaves out only lanes
    #[arg(long, value_name = "LIST", value_parser = checks, default_value = "races")]
    check: Checks,
    #[command(flatten)]
    memory: CheckedMemory,
    /// Keep the trace here [default: keep it only on status 89, 90 or 92]
    #[arg(short, long, value_name = "FILE", value_parser = output_path())]
    output: Option<PathBuf>,
    /// Skip the analysis, and leave it to `consan replay`
    #[arg(long, conflicts_with = "expect_race")]
    record_only: bool,
    /// Stop recording at a size such as 500M or 2G, which gives 90
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_trace_size: Option<u64>,
    /// End the program after a time such as 90s or 10m, and report what was recorded; 124 unless an error was found
    #[arg(long, value_name = "TIME", value_parser = time)]
    timeout: Option<Duration>,
    /// Read this variable at each dispatch, and show it with the dispatch's findings
    #[arg(long, value_name = "VAR", default_value = "PYTEST_CURRENT_TEST")]
    label_env: OsString,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    kernels: KernelFilters,
    #[command(flatten)]
    libraries: LibraryFilters,
    /// Record only these dispatches, as in 0-9,20,100-: zero-based, in each process, after the kernel filters
    #[arg(long, value_name = "RANGE")]
    dispatches: Option<Ranges>,
    /// Record only these workgroups: zero-based, and flattened with x fastest
    #[arg(long, value_name = "RANGE")]
    workgroups: Option<Ranges>,
    /// Record only the first N dispatches of each kernel and launch shape
    #[arg(long, value_name = "N")]
    per_kernel: Option<NonZeroU64>,
    #[command(flatten)]
    software_gpu: SimOptions,
    #[command(flatten)]
    publisher: Publisher,
    /// Turn 89 into 0, and 0 into 88
    #[arg(long)]
    expect_race: bool,
    /// Write the text report here instead of to stderr
    #[arg(long, value_name = "FILE", value_parser = output_path(), help_heading = "Reports")]
    log_file: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
}

impl Run {
    pub fn execute(mut self) -> Result<Status, Error> {
        let signals = HeldSignals::hold();
        self.publisher.policy.expects_race = self.expect_race;
        self.publisher.check_paths(self.files())?;
        let console = self.log_file.as_deref().map_or(Ok(Console::Stderr), Console::log);
        let console = console.inspect_err(|error| self.publisher.write_error(error))?;
        let mut trace = None;
        let status = self.publisher.publish(&console, || self.check(&signals, &console, &mut trace))?;
        let is_of_use = self.record_only || [Status::RACE, Status::INCOMPLETE, Status::FAILED].contains(&status);
        if let Some(path) = trace.filter(|_| is_of_use).and_then(TraceFile::keep) {
            console.say(format_args!("the trace is kept at {}", path.display()));
        }
        Ok(status)
    }

    /// Leaves the trace in `kept`, since its fate depends on the verdict.
    fn check(&self, signals: &HeldSignals, console: &Console, kept: &mut Option<TraceFile>) -> Result<Report, Error> {
        let device = self.device.choose(&self.software_gpu, self.program.command().get_program())?;
        let mut launch = Launch::new(self.program.command())?;
        let trace = kept.insert(match &self.output {
            Some(path) => TraceFile::create(path)?,
            None => TraceFile::temporary(launch.temporary_folder())?,
        });
        if let Device::Software(target) = device {
            launch.simulate(target, &self.software_gpu, self.jobs)?;
        }
        launch.timeout = self.timeout;
        console.say(format_args!("running on {device}"));
        let (mut report, note) = match self.record_only {
            true => self.record(launch, signals, device, trace)?,
            false => self.analyse(launch, signals, device, trace)?,
        };
        report.program_status = Some(note.program_status);
        Ok(report)
    }

    /// The recorders append to the trace themselves.
    fn record(
        &self,
        mut launch: Launch,
        signals: &HeldSignals,
        device: Device,
        trace: &TraceFile,
    ) -> Result<(Report, LaunchNote), Error> {
        launch.record(self.request(trace.path()))?;
        let note = self.note(device, launch.run(signals)?);
        let finished = trace.finish(&note.encode());
        stay_interruptible(*signals, trace.path().to_owned(), || {});
        let selection = Selection { jobs: self.jobs, skips_analysis: true, ..Selection::default() };
        let mut report = assemble(&[trace.path().to_owned()], &selection)?;
        if let Err(error) = finished {
            report.capture.failures.extend(note.failures.iter().cloned().chain([error.to_string()]));
        }
        Ok((report, note))
    }

    fn analyse(
        &self,
        mut launch: Launch,
        signals: &HeldSignals,
        device: Device,
        trace: &TraceFile,
    ) -> Result<(Report, LaunchNote), Error> {
        let settings = Settings {
            trace_path: trace.path().to_owned(),
            keeps_all: self.output.is_some(),
            max_bytes: self.max_trace_size,
            scope: self.scope(),
            jobs: self.jobs,
            interruption: launch.interruption.clone(),
        };
        let session = Session::new(trace.share()?, settings)?;
        let folder = launch.private_folder()?;
        launch.record(Request { socket_folder: Some(folder.path().into()), ..self.request(trace.path()) })?;
        let note = serve(&session, folder, &|part| self.publisher.answer(part), || {
            let note = self.note(device, launch.run(signals)?);
            stay_interruptible(*signals, trace.path().to_owned(), session.abandon(&note));
            Ok(note)
        })?;
        Ok((session.finish(&note), note))
    }

    fn scope(&self) -> Scope {
        Scope { checks: self.check, includes_global: self.memory.checks_global() }
    }

    fn files(&self) -> Files {
        let command = self.program.command();
        let (inputs, outputs) =
            (Vec::from_iter(device::locate(command.get_program())), Vec::from_iter(self.log_file.clone()));
        let mut files = Files { inputs, trace: self.output.clone(), outputs };
        files.add_arguments(command.get_args());
        files
    }

    fn request(&self, trace: &Path) -> Request {
        Request {
            trace_path: trace.into(),
            scope: self.scope(),
            kernels: self.kernels.kernel.clone(),
            skipped_kernels: self.kernels.skip_kernel.clone(),
            libraries: self.libraries.library.clone(),
            skipped_libraries: self.libraries.skip_library.clone(),
            dispatches: self.dispatches.clone(),
            workgroups: self.workgroups.clone(),
            per_kernel: self.per_kernel.map(NonZeroU64::get),
            max_trace_bytes: self.max_trace_size,
            label_variable: Some(self.label_env.clone()),
            jobs: self.jobs.count().get(),
            ..Request::default()
        }
    }

    fn note(&self, device: Device, outcome: Outcome) -> LaunchNote {
        let Outcome { status, messages, has_timed_out, left_running } = outcome;
        let unseen = |symbol| format!("`{}` ran outside the hook, on a queue that it never saw", demangle(symbol));
        let timeout =
            self.timeout.filter(|_| has_timed_out).map(|time| format!("--timeout ended the program after {time:?}"));
        let daemons = (left_running > 0).then(|| {
            format!(
                "the program left {} running, which consan no longer covers",
                counted(left_running as u64, "process")
            )
        });
        LaunchNote {
            run: fastrand::u64(..),
            target: device.target().map(|target| target.to_string()),
            checks_global: self.memory.checks_global(),
            checks: Some(self.check),
            program_status: status,
            escaped_processes: messages.escaped(),
            gaps: messages.unseen_kernels().map(unseen).collect(),
            remarks: messages.remarks.into_iter().chain(messages.faults).chain(daemons).chain(timeout).collect(),
            failures: messages.failures,
        }
    }
}

/// From now on a signal ends consan, but only after a moment: it may repeat the one that ended the program, and most
/// analyses are over by then.
fn stay_interruptible(signals: HeldSignals, trace: PathBuf, end_trace: impl FnOnce() + Send + 'static) {
    const MOMENT: Duration = Duration::from_secs(5);
    // Without the thread the analysis merely runs to its end.
    let _ = thread::Builder::new().spawn(move || {
        let signal = std::iter::repeat_with(|| signals.wait(Duration::from_secs(3600)))
            .flatten()
            .find(|signal| signal.terminates());
        thread::sleep(MOMENT);
        end_trace();
        terminal::say(format_args!("interrupted; `consan replay {}` repeats the analysis", trace.display()));
        process::exit(signal.map_or(Status::FAILED, |signal| Status::of_signal(signal.number)).0.into());
    });
}
