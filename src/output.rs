//! The files that a command writes, and those that it must not write over.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use consan_trace::Trace;

use crate::error::Error;

/// `./-` is a file.
pub fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether what is written there cannot be replaced, and must not replace what others wrote.
pub fn is_stream(path: &Path) -> bool {
    is_stdout(path)
        || ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|stream| path.starts_with(stream))
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub fn create(path: &Path) -> Result<File, Error> {
    let file = if is_stdout(path) {
        io::stdout().as_fd().try_clone_to_owned().map(File::from)
    } else if is_stream(path) {
        File::options().append(true).open(path)
    } else {
        File::create(path)
    };
    file.map_err(Error::file("write", path))
}

/// A reader that has gone, like `head`, is no error.
pub fn write_all(mut writer: impl Write, name: &Path, text: &str) -> Result<(), Error> {
    match writer.write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::file("write", name)(error)),
        _ => Ok(()),
    }
}

pub fn write(path: &Path, text: &str) -> Result<(), Error> {
    write_all(create(path)?, path, text)
}

/// All that a command reads and writes.
#[derive(Clone, Default)]
pub struct Files {
    pub inputs: Vec<PathBuf>,
    /// The trace that it records.
    pub trace: Option<PathBuf>,
    /// Its other outputs.
    pub outputs: Vec<PathBuf>,
}

impl Files {
    /// Any of a program's arguments may name its script or its data. A report that an earlier run left is neither.
    pub fn add_arguments(&mut self, words: impl IntoIterator<Item = impl Into<PathBuf>>) {
        let files = words.into_iter().map(Into::into).filter(|path: &PathBuf| path.is_file());
        self.inputs.extend(files.filter(|path| !may_be_report(path)));
    }

    /// Fails if any output would replace what it should not.
    pub fn check(&self) -> Result<(), Error> {
        if self.trace.as_deref().is_some_and(is_stdout) {
            return Err(Error::Usage("a trace cannot go to standard output; name a file".into()));
        }
        self.trace.iter().chain(&self.outputs).try_for_each(|output| self.check_output(output))
    }

    /// `output` is among the outputs, or is the trace.
    pub fn check_output(&self, output: &Path) -> Result<(), Error> {
        let is_named_twice = |is_same: fn(&Path, &Path) -> bool| {
            self.trace.iter().chain(&self.outputs).filter(|other| is_same(other, output)).count() > 1
        };
        if is_stdout(output) && is_named_twice(|other, _| is_stdout(other) || other == Path::new("/dev/stdout")) {
            return Err(Error::Usage("only one output can go to standard output".into()));
        }
        if is_stream(output) {
            return Ok(());
        }
        let head = head(output);
        let loss = if self.inputs.iter().any(|input| is_same_file(input, output)) {
            "an input"
        } else if is_named_twice(is_same_file) {
            "named for two outputs"
        } else if Trace::has_magic(&head) && self.trace.as_deref() != Some(output) {
            "a trace"
        } else if PROGRAMS.iter().any(|opening| head.starts_with(opening)) {
            "a program"
        } else {
            return Ok(());
        };
        Err(Error::Usage(format!("{} is {loss}, and would be overwritten", output.display())))
    }
}

/// How executables, libraries, scripts and bundles of GPU code begin. One is named as an output when the output's own
/// name is forgotten, as in `consan inspect --json a.so b.so`.
const PROGRAMS: [&[u8]; 5] = [b"\x7fELF", b"!<arch>", b"#!", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"];

/// Whether the file is missing, is empty, or begins as one of consan's own outputs does.
pub fn may_be_report(path: &Path) -> bool {
    const OPENINGS: [&[u8]; 4] = [b"{", b"<", b"consan: ", b"# Known findings"];
    let head = head(path);
    head.is_empty() || Trace::has_magic(&head) || OPENINGS.iter().any(|opening| head.starts_with(opening))
}

/// Empty unless it is a regular file that can be read.
fn head(path: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(32).read_to_end(&mut head));
    }
    head
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    match [one, other].map(|path| fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))) {
        [Ok(one), Ok(other)] => one == other,
        _ => future_path(one).is_some_and(|one| Some(one) == future_path(other)),
    }
}

/// Where a file that does not exist yet would be created.
fn future_path(path: &Path) -> Option<PathBuf> {
    /// As many as Linux follows.
    const LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    let target = std::iter::successors(path::absolute(path).ok(), follow).take(LINKS).last()?;
    Some(target.parent()?.canonicalize().ok()?.join(target.file_name()?))
}
