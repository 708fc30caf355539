//! `consan doctor`.

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use clap::Args;
use consan_trace::request::Request;

use crate::error::Error;
use crate::launch::device::{self, Device};
use crate::launch::{DeviceOptions, HeldSignals, Launch, Outcome, SimOptions, TraceFile};
use crate::options::{Jobs, time};
use crate::self_test::{self, Case, LoaderLog, Runtime, Setting, prefixes};
use crate::status::Status;
use crate::terminal::{Console, printable};

/// A program such as PyTorch takes long to load.
const LEAST_TIME_TO_START: Duration = Duration::from_secs(120);
const SMALLEST_PROGRAM: &str = "extern \"C\" int hipInit(unsigned);\nint main() { return hipInit(0) != 0; }\n";

/// Say what this machine has and lacks, and how to mend it
#[derive(Debug, Args)]
pub struct Doctor {
    /// Also run built-in racy and clean kernels on the device, and compare their outputs and verdicts [default: all kernels]
    #[arg(long, value_name = "KERNELS", num_args = 0.., require_equals = true, value_delimiter = ',', value_parser = Case::named)]
    self_test: Option<Vec<&'static Case>>,
    /// The time that each run of the self-test may take
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "60s")]
    timeout: Duration,
    #[command(flatten)]
    device: DeviceOptions,
    /// A program that starts ROCm, for a runtime that only it can find, such as PyTorch's own
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
    /// With no program and no compiler, consan runs itself with this option.
    #[arg(long, hide = true)]
    start_runtime: Option<PathBuf>,
    /// And the self-test adds this one.
    #[arg(long, hide = true, requires = "start_runtime")]
    launch: Option<String>,
    #[command(flatten)]
    software_gpu: SimOptions,
}

/// One line of the answer.
enum Check {
    Fine(String),
    /// consan works without it.
    Optional {
        lack: String,
        remedy: String,
    },
    Needed {
        lack: String,
        remedy: String,
    },
}

impl Doctor {
    pub fn execute(self) -> Result<Status, Error> {
        if let Some(library) = &self.start_runtime {
            return self_test::launch(library, self.launch.as_deref()).map(|()| Status::CLEAN);
        }
        let signals = HeldSignals::hold();
        let mut status = Status::CLEAN;
        let mut tell = |topic: &str, check: Check| {
            let (mark, text, remedy) = match check {
                Check::Fine(text) => ("ok", text, None),
                Check::Optional { lack, remedy } => ("absent", lack, Some(remedy)),
                Check::Needed { lack, remedy } => {
                    status = Status::FAILED;
                    ("FAILED", lack, Some(remedy))
                }
            };
            let remedy = remedy.map_or_else(String::new, |remedy| format!("{:18}to mend: {remedy}\n", ""));
            Console::Stdout.print(&format!("{mark:7}{topic:11}{}\n{remedy}", printable(&text)))
        };

        let hardware = device::hardware();
        tell(
            "device",
            match &hardware {
                Ok(target) => Check::Fine(format!("a usable AMD GPU ({target})")),
                Err(lack) => Check::Optional {
                    lack: format!("no usable AMD GPU, so runs use the software GPU: {lack}"),
                    remedy: lack.remedy().into(),
                },
            },
        )?;
        let parent = Launch::new(Command::new("true"))?.temporary_folder().to_owned();
        let scratch = tempfile::tempdir_in(&parent).map_err(Error::file("create a folder in", &parent))?;
        tell("temporary", temporary_folder(&parent))?;
        let compiler = compiler();
        tell(
            "compiler",
            match &compiler {
                Some(path) => Check::Fine(path.display().to_string()),
                None => Check::Optional {
                    lack: "no hipcc; consan itself needs none".into(),
                    remedy: "to build HIP programs, install ROCm's HIP compiler and put it on PATH or in HIPCC".into(),
                },
            },
        )?;

        let (probe, origin) = self.probe(compiler.as_deref(), scratch.path())?;
        let devices = if self.self_test.is_some() || self.device.names_one(&self.software_gpu) {
            vec![self.device.choose(&self.software_gpu, &probe[0])?]
        } else {
            let software = Device::Software(device::software_target(&probe[0])?);
            Vec::from_iter(hardware.map(Device::Hardware).into_iter().chain([software]))
        };
        let mut loaded = None;
        for &device in &devices {
            let mut command = Command::new(&probe[0]);
            command.args(&probe[1..]);
            let log = self.self_test.is_some().then(|| LoaderLog::of(&mut command, scratch.path())).transpose()?;
            let (outcome, last_words) = self.attempt(command, device, scratch.path(), &signals)?;
            loaded = log.and_then(|log| log.runtime());
            tell("runtime", runtime(&outcome, device, &origin, &last_words))?;
            tell("hook", hook(&outcome, device))?;
        }
        if let (Some(chosen), Status::CLEAN) = (&self.self_test, status) {
            let setting = Setting {
                device: devices[0],
                software_gpu: &self.software_gpu,
                runtime: loaded.unwrap_or_else(Runtime::installed),
                time_limit: self.timeout,
                scratch: scratch.path(),
                signals: &signals,
            };
            return self_test::run(&setting, chosen);
        }
        Console::Stdout.print(match status {
            Status::CLEAN => "consan can record and replay here.\n",
            _ => "consan can replay here, but not record.\n",
        })?;
        Ok(status)
    }

    /// A command that starts the runtime which the user's programs would get, and a description of that runtime.
    fn probe(&self, compiler: Option<&Path>, scratch: &Path) -> Result<(Vec<OsString>, String), Error> {
        if !self.program.is_empty() {
            return Ok((self.program.clone(), "the program's ROCm runtime".into()));
        }
        if let Some(program) = compiler.and_then(|compiler| build(compiler, scratch)) {
            return Ok((vec![program.into()], "the compiler's ROCm runtime".into()));
        }
        let runtime = Runtime::installed();
        Ok((runtime.command(None)?, format!("the ROCm runtime {}", runtime.library.display())))
    }

    /// Runs the probe with the hook. Returns the last line of its stderr too.
    fn attempt(
        &self,
        mut command: Command,
        device: Device,
        scratch: &Path,
        signals: &HeldSignals,
    ) -> Result<(Outcome, String), Error> {
        let failed = || Error::file("use", scratch);
        let mut stderr = tempfile::tempfile_in(scratch).map_err(failed())?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.try_clone().map_err(failed())?);
        let mut launch = Launch::new(command)?;
        launch.timeout = self.self_test.is_some().then_some(self.timeout.max(LEAST_TIME_TO_START));
        if let Device::Software(target) = device {
            launch.simulate(target, &self.software_gpu, Jobs::default())?;
        }
        let trace = TraceFile::create(&scratch.join("trace"))?;
        launch.record(Request { trace_path: trace.path().into(), ..Request::default() })?;
        let outcome = launch.run(signals)?;
        let mut bytes = Vec::new();
        stderr.rewind().and_then(|()| stderr.read_to_end(&mut bytes)).map_err(failed())?;
        let text = String::from_utf8_lossy(&bytes);
        Ok((outcome, text.trim().lines().last().unwrap_or_default().trim_start_matches("consan: error: ").to_owned()))
    }
}

fn compiler() -> Option<PathBuf> {
    let names = env::var_os("HIPCC").into_iter().chain(["hipcc".into()]);
    names.chain(prefixes().map(|prefix| prefix.join("bin/hipcc").into())).find_map(|name| device::locate(&name))
}

fn build(compiler: &Path, scratch: &Path) -> Option<PathBuf> {
    let (source, program) = (scratch.join("probe.hip"), scratch.join("probe"));
    fs::write(&source, SMALLEST_PROGRAM).ok()?;
    let built =
        Command::new(compiler).arg("--offload-arch=gfx942").arg(source).arg("-o").arg(&program).output().ok()?;
    built.status.success().then_some(program)
}

fn temporary_folder(for_libraries: &Path) -> Check {
    match tempfile::tempfile() {
        Ok(_) => {
            Check::Fine(format!("traces go to {}, libraries to {}", env::temp_dir().display(), for_libraries.display()))
        }
        Err(error) => Check::Needed {
            lack: format!("cannot write to {}, where HIP compiles its own kernels: {error}", env::temp_dir().display()),
            remedy: "set TMPDIR to a folder that you can write to".into(),
        },
    }
}

fn runtime(outcome: &Outcome, device: Device, origin: &str, last_words: &str) -> Check {
    if outcome.status == Status::CLEAN {
        return Check::Fine(format!("{origin} starts on {device}"));
    }
    let said = outcome.messages.failures.first().map_or(last_words, String::as_str);
    let cause = if said.is_empty() { format!("status {}", outcome.status) } else { said.to_owned() };
    let hides = ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]
        .into_iter()
        .find(|name| env::var_os(name).is_some());
    let install =
        "install ROCm 6 or 7 and set ROCM_PATH, or name a program that brings its own: `consan doctor -- ./app`";
    Check::Needed {
        lack: format!("{origin} does not start on {device}: {cause}"),
        remedy: hides
            .map_or_else(|| install.into(), |name| format!("unset {name}, which may hide the device; or {install}")),
    }
}

fn hook(outcome: &Outcome, device: Device) -> Check {
    let (lack, remedy) = match outcome.messages.failures.first() {
        None if !outcome.messages.hooked.is_empty() => return Check::Fine(format!("it loads on {device}")),
        Some(failure) => (failure.as_str(), "use ROCm 6 or 7, on a disk with room"),
        None if outcome.status != Status::CLEAN => ("it could not be tried", "mend the runtime first"),
        None => {
            ("it did not load", "see that the program starts ROCm, keeps HSA_TOOLS_LIB, and runs under no profiler")
        }
    };
    Check::Needed { lack: lack.into(), remedy: remedy.into() }
}
