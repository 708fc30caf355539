//! Starts Python so that it can load a toolchain's runtime.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Consan, succeed, tool};

/// A runtime may need its own loader and C library, so Python starts as the toolchain's programs do.
pub struct Python {
    loader: OsString,
    /// The HIP library.
    pub hip: PathBuf,
}

impl Python {
    /// `program` is any that the toolchain has built.
    pub fn like(program: &Path) -> Self {
        let headers = succeed(tool("readelf").arg("--program-headers").arg(program));
        let loader = headers.split_once("interpreter: ").and_then(|(_, rest)| rest.split(']').next()).unwrap();
        let libraries = succeed(Command::new(loader).arg("--list").arg(program));
        let hip = libraries.split(' ').find(|word| word.contains("/libamdhip64.so")).unwrap();
        Self { loader: loader.into(), hip: hip.into() }
    }

    /// Python's arguments may follow.
    pub fn under(&self, consan: Consan) -> Consan {
        let consan = consan.program(&self.loader).program_args(["--library-path"]).program_args(self.hip.parent());
        consan.program_args([tool("python").get_program()])
    }
}
