//! Compiles HIP sources, once for each distinct input, into a cache that checkouts and processes share.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::machine::cache;
use crate::{Config, Toolchain, fixture, succeed, tool};

/// A folder that `fill` has filled, now or for an earlier caller with an equal `key`. Treat it as read-only.
pub fn cached(name: &str, key: impl Hash, fill: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let home = cache().join("builds").join(format!("{name}-{:016x}", hasher.finish()));
    let (folder, done) = (home.join("files"), home.join("done"));
    fs::create_dir_all(&home).unwrap();
    let lock = File::create(home.join("lock")).unwrap();
    lock.lock().unwrap();
    if !done.exists() {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        fill(&folder);
        File::create(done).unwrap();
    }
    folder
}

/// Assembles each source for `processor` and links them.
pub fn assemble(processor: &str, sources: &[String]) -> Vec<u8> {
    let folder = cached("assembled", (processor, sources), |folder| {
        let mut link = tool("ld.lld-22");
        for (index, source) in sources.iter().enumerate() {
            fs::write(folder.join("in.s"), source).unwrap();
            let arguments = format!("-triple=amdgcn-amd-amdhsa -mcpu={processor} -filetype=obj in.s -o {index}.o");
            succeed(tool("llvm-mc-22").current_dir(folder).args(arguments.split(' ')));
            link.arg(format!("{index}.o"));
        }
        succeed(link.current_dir(folder).args(["-shared", "-o", "linked"]));
    });
    fs::read(folder.join("linked")).unwrap()
}

/// One compilation: by default a program, for [`Config::default`], with debug information.
#[derive(Clone, Debug)]
#[must_use]
pub struct Build {
    main: PathBuf,
    /// The main file and the local headers that it includes, by relative path.
    sources: BTreeMap<PathBuf, String>,
    config: Config,
    flags: Vec<String>,
}

impl Build {
    /// A source under `fixtures/`.
    pub fn fixture(path: &str) -> Self {
        let read = |path: &Path| fs::read_to_string(fixture("").join(path));
        let mut build = Self::text(path, &read(path.as_ref()).unwrap_or_else(|error| panic!("{path}: {error}")));
        let mut unscanned = vec![build.main.clone()];
        while let Some(file) = unscanned.pop() {
            for header in includes(&file, &build.sources[&file]) {
                if let (false, Ok(text)) = (build.sources.contains_key(&header), read(&header)) {
                    build.sources.insert(header.clone(), text);
                    unscanned.push(header);
                }
            }
        }
        build
    }

    /// A generated source, with the file name that debug information will give it.
    pub fn text(name: &str, text: &str) -> Self {
        let sources = BTreeMap::from([(name.into(), text.to_owned())]);
        Self { main: name.into(), sources, config: Config::default(), flags: Vec::new() }
    }

    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    pub fn target(self, target: &'static str) -> Self {
        Self { config: Config { target, ..self.config }, ..self }
    }

    pub fn toolchain(self, toolchain: &'static Toolchain) -> Self {
        Self { config: Config { toolchain, ..self.config }, ..self }
    }

    /// More flags, split at spaces. They come last, so `-O0` and `-g0` override the defaults.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags.extend(flags.split_whitespace().map(str::to_owned));
        self
    }

    /// Builds a bare code object, not a program.
    pub fn code_object(self) -> Self {
        self.flags("--cuda-device-only --no-gpu-bundle-output -c")
    }

    /// Returns the output, which is in the cache beside a copy of its sources. Debug information names that copy.
    pub fn compile(self) -> PathBuf {
        let name = self.main.file_stem().and_then(|stem| stem.to_str()).expect("a source has a name");
        let key = (&self.config.toolchain.identity, self.arguments(), &self.main, &self.sources);
        let output = self.main.with_extension("");
        cached(name, key, |folder| drop(self.compile_in(folder))).join(output)
    }

    /// Writes the sources into `folder` and compiles them there, with no cache. Returns the output.
    pub fn compile_in(&self, folder: &Path) -> PathBuf {
        for (path, text) in &self.sources {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let main = folder.join(&self.main);
        let output = main.with_extension("");
        let mut hipcc = Command::new(&self.config.toolchain.hipcc);
        succeed(hipcc.current_dir(folder).arg(main).args(self.arguments()).arg("-o").arg(&output));
        output
    }

    fn arguments(&self) -> Vec<String> {
        let target = format!("--offload-arch={}", self.config.target);
        let defaults = [&target, "-std=c++17", "-g", self.config.level].map(str::to_owned);
        defaults.into_iter().chain(self.flags.iter().cloned()).collect()
    }
}

/// The paths of a file's `#include "..."` lines, with `..` resolved.
fn includes(file: &Path, text: &str) -> Vec<PathBuf> {
    let resolve = |name: &str| {
        name.split('/').fold(file.with_file_name(""), |mut path, part| {
            if part == ".." {
                path.pop();
            } else {
                path.push(part);
            }
            path
        })
    };
    text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next()).map(resolve).collect()
}
