//! Starts Python so that it can load a toolchain's runtime.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::{Consan, cached, consan_binary, repository, succeed, tool};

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

    /// Python itself, with the checkout's pytest plugin and consan's binary at hand. `option` is such as `-m`.
    pub fn with_plugin(&self, option: &str) -> Consan {
        let binary = consan_binary();
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(binary.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&path)));
        Consan::at(&self.executable(), option)
            .env("PATH", path.unwrap())
            .env("PYTHONPATH", repository().join("python"))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env("PYTEST_PLUGINS", "consan.pytest_plugin")
    }

    /// A script that is its own `sys.executable`, so that child interpreters start through the loader too.
    fn executable(&self) -> PathBuf {
        let python = PathBuf::from(tool("python").get_program());
        let (loader, libraries) = (self.loader.display(), self.hip.parent().unwrap().display());
        let script = format!(
            "#!/bin/sh\nexec '{loader}' --library-path '{libraries}' --argv0 \"$0\" '{}' \"$@\"\n",
            python.display()
        );
        let folder = cached("python", &script, |folder| {
            for shared in ["lib", "pyvenv.cfg"] {
                symlink(python.ancestors().nth(2).unwrap().join(shared), folder.join(shared)).unwrap();
            }
            // A file that this process had open for writing could still be busy in another test's child.
            fs::write(folder.join("script"), &script).unwrap();
            succeed(tool("install").current_dir(folder).args(["-D", "script", "bin/python"]));
        });
        folder.join("bin/python")
    }
}
