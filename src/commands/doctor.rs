//! `consan doctor`.

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use clap::Args;
use consan_trace::request::Request;

use crate::error::Error;
use crate::launch::device::{self, Device};
use crate::launch::{HeldSignals, Launch, Outcome, SimOptions, TraceFile, start_runtime};
use crate::options::Jobs;
use crate::status::Status;
use crate::terminal::{Console, printable};

const RUNTIME: &str = "libhsa-runtime64.so.1";
const SMALLEST_PROGRAM: &str = "extern \"C\" int hipInit(unsigned);\nint main() { return hipInit(0) != 0; }\n";

/// Say what this machine has and lacks, and how to mend it
#[derive(Debug, Args)]
pub struct Doctor {
    /// A program that starts ROCm, for a runtime that only it can find, such as PyTorch's own
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
    /// With no program and no compiler, consan runs itself with this option.
    #[arg(long, hide = true)]
    start_runtime: Option<PathBuf>,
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
            return start_runtime(library).map(|()| Status::CLEAN).map_err(Error::Failed);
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
        let software = Device::Software(device::software_target(&probe[0])?);
        for device in hardware.map(Device::Hardware).into_iter().chain([software]) {
            let (outcome, last_words) = attempt(&probe, device, scratch.path(), &signals)?;
            tell("runtime", runtime(&outcome, device, &origin, &last_words))?;
            tell("hook", hook(&outcome, device))?;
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
        let library = prefixes()
            .map(|prefix| prefix.join("lib").join(RUNTIME))
            .find(|path| path.exists())
            .unwrap_or(RUNTIME.into());
        let consan = env::current_exe().map_err(Error::file("find", "consan".as_ref()))?;
        let origin = format!("the ROCm runtime {}", library.display());
        Ok((vec![consan.into(), "doctor".into(), "--start-runtime".into(), library.into()], origin))
    }
}

fn prefixes() -> impl Iterator<Item = PathBuf> {
    ["ROCM_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from).chain(["/opt/rocm".into()])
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

/// Runs the probe with the hook. Returns the last line of its stderr too.
fn attempt(
    probe: &[OsString],
    device: Device,
    scratch: &Path,
    signals: &HeldSignals,
) -> Result<(Outcome, String), Error> {
    let failed = || Error::file("use", scratch);
    let mut stderr = tempfile::tempfile_in(scratch).map_err(failed())?;
    let mut command = Command::new(&probe[0]);
    command.args(&probe[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.try_clone().map_err(failed())?);
    let mut launch = Launch::new(command)?;
    if let Device::Software(target) = device {
        launch.simulate(target, &SimOptions::default(), Jobs::default())?;
    }
    let trace = TraceFile::create(&scratch.join("trace"))?;
    launch.record(Request { trace_path: trace.path().into(), ..Request::default() })?;
    let outcome = launch.run(signals)?;
    let mut bytes = Vec::new();
    stderr.rewind().and_then(|()| stderr.read_to_end(&mut bytes)).map_err(failed())?;
    let text = String::from_utf8_lossy(&bytes);
    Ok((outcome, text.trim().lines().last().unwrap_or_default().trim_start_matches("consan: error: ").to_owned()))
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
