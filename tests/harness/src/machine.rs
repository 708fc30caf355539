//! Where things are on this machine. `scripts/setup` puts them there.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the harness is two folders down")
}

/// A path under `fixtures/`.
pub fn fixture(path: &str) -> PathBuf {
    repository().join("fixtures").join(path)
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(crate) fn cache() -> PathBuf {
    variable("CONSAN_DEV_CACHE").unwrap_or_else(|| {
        let home = || variable("HOME").expect("HOME is not set").join(".cache");
        variable("XDG_CACHE_HOME").unwrap_or_else(home).join("consan-dev")
    })
}

fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(&name)).find(|path| path.is_file())
}

/// A program that set-up installs, such as `llvm-mc-22`, `mpirun`, or the `python` that has Triton.
#[track_caller]
pub fn tool(name: &str) -> Command {
    let in_python = Some(cache().join("python/bin").join(name)).filter(|path| path.is_file());
    let Some(path) = in_python.or_else(|| on_path(name)) else { panic!("{name} is missing: run `./just setup`") };
    Command::new(path)
}

/// Runs a command that must exit 0, and returns its stdout.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

/// A HIP compiler, and the ROCm runtime that its programs load.
#[derive(Debug, PartialEq, Eq)]
pub struct Toolchain {
    /// `rocm7`, `rocm6`, or `own` for the machine's.
    pub name: &'static str,
    pub hipcc: PathBuf,
    /// Tells a rebuilt or upgraded compiler from the old one.
    pub(crate) identity: String,
    has_clang_20: bool,
}

static TOOLCHAINS: LazyLock<Vec<Toolchain>> = LazyLock::new(|| {
    let named = variable("HIPCC").map(|name| on_path(&name).unwrap_or(name));
    if let Some(hipcc) = named.or_else(|| on_path("hipcc")).or_else(|| on_path("/opt/rocm/bin/hipcc")) {
        return vec![Toolchain::at("own", hipcc)];
    }
    let hipcc = |name| cache().join(name).join("hipcc");
    let mut names = vec!["rocm7"];
    if hipcc("rocm6").exists() || on_path("micromamba").is_some() {
        names.push("rocm6");
    } else {
        // Straight to stderr, which the test runner does not capture.
        let _ = writeln!(io::stderr(), "note: ROCm 6 is not tested, since set-up needs micromamba to get it");
    }
    names.into_iter().map(|name| Toolchain::at(name, hipcc(name))).collect()
});

impl Toolchain {
    /// The machine's own if it has one; otherwise ROCm 7, then ROCm 6.
    pub fn all() -> &'static [Self] {
        &TOOLCHAINS
    }

    pub fn primary() -> &'static Self {
        &TOOLCHAINS[0]
    }

    pub fn supports(&self, target: &str) -> bool {
        !["gfx950", "gfx1153"].contains(&target) || self.has_clang_20
    }

    fn at(name: &'static str, hipcc: PathBuf) -> Self {
        assert!(hipcc.is_file(), "{} is missing: run `./just setup`", hipcc.display());
        let version = succeed(Command::new(&hipcc).arg("--version"));
        let clang = version.split_once("clang version ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
        let modified = hipcc.metadata().and_then(|metadata| metadata.modified()).ok();
        let identity = format!("{} {modified:?} {version}", hipcc.display());
        Self { name, hipcc, identity, has_clang_20: clang.is_none_or(|major: u32| major >= 20) }
    }
}
