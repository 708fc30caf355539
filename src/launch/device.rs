//! Which GPUs this machine has, and which device a run uses.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, fmt, io};

use consan_instrument::object::{images, processors};
use consan_isa::Target;

use super::system;
use crate::error::Error;

const DEFAULT_TARGET: Target = Target::Gfx942;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Hardware(Target),
    Software(Target),
    /// Whatever GPU Windows lends to WSL2. Only the runtime can tell its target.
    Wsl,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hardware(target) => write!(f, "the AMD GPU ({target})"),
            Self::Software(target) => write!(f, "the software GPU, as {target}"),
            Self::Wsl => write!(f, "the GPU that WSL2 provides"),
        }
    }
}

impl Device {
    pub fn target(self) -> Option<Target> {
        match self {
            Self::Hardware(target) | Self::Software(target) => Some(target),
            Self::Wsl => None,
        }
    }
}

/// Why no real GPU can be used.
#[derive(Debug, thiserror::Error)]
pub enum Lack {
    #[error("there is no /dev/kfd")]
    Driver,
    #[error("this is WSL2, where consan cannot tell whose GPU /dev/dxg is")]
    Wsl,
    #[error("the driver lists no GPU")]
    Gpu,
    #[error("cannot open {}: {source}", path.display())]
    Access { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Support(#[from] consan_isa::UnsupportedTarget),
}

impl Lack {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Driver => "load the amdgpu driver; a container also needs `--device /dev/kfd --device /dev/dri`",
            Self::Wsl => "if ROCm works on it, pass `--gpu`",
            Self::Gpu => "`dmesg | grep amdgpu` says why the driver did not take the GPU",
            Self::Access { .. } => {
                "run `sudo usermod -aG render,video $USER` and log in again; a container needs `--device /dev/dri`"
            }
            Self::Support(_) => "build for a supported target too, and pass `--sim TARGET`",
        }
    }
}

pub fn parse_target(name: &str) -> Result<Target, Error> {
    name.parse().map_err(|error: consan_isa::UnsupportedTarget| Error::Failed(error.to_string()))
}

/// The target of the first usable GPU.
pub fn hardware() -> Result<Target, Lack> {
    hardware_under(Path::new("/"))
}

fn hardware_under(root: &Path) -> Result<Target, Lack> {
    let open = |path: PathBuf| {
        File::options().read(true).write(true).open(&path).map_err(|source| Lack::Access { path, source })
    };
    let driver = root.join("dev/kfd");
    if !driver.exists() {
        return Err(if root.join("dev/dxg").exists() { Lack::Wsl } else { Lack::Driver });
    }
    open(driver)?;
    let nodes = root.join("sys/devices/virtual/kfd/kfd/topology/nodes");
    let mut nodes: Vec<_> = fs::read_dir(nodes).into_iter().flatten().flatten().map(|node| node.path()).collect();
    nodes.sort();
    let mut lack = Lack::Gpu;
    // A container cannot read the properties of the GPUs that it was not given.
    for properties in nodes.iter().filter_map(|node| fs::read_to_string(node.join("properties")).ok()) {
        let number = |key| properties.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<u32>().ok());
        let (Some(version @ 1..), Some(minor)) = (number("gfx_target_version "), number("drm_render_minor ")) else {
            continue;
        };
        let name = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
        match open(root.join(format!("dev/dri/renderD{minor}"))).and_then(|_| Ok(name.parse()?)) {
            Ok(target) => return Ok(target),
            Err(found) => lack = found,
        }
    }
    Err(lack)
}

/// The default, unless the program was built only for other targets. A script or an interpreter was built for none.
pub fn software_target(program: &OsStr) -> Result<Target, Error> {
    choose_among(&read_program(program, |bytes| processors(bytes).ok()).unwrap_or_default())
}

/// Whether all of the program's code for this target was built for `xnack+`.
pub fn needs_xnack(program: &OsStr, target: Target) -> bool {
    let all_need_it = |bytes: &[u8]| {
        let own = images(bytes).ok()?.into_iter().filter(|image| target.loads(image.processor()));
        own.map(|image| image.needs_xnack()).min()
    };
    read_program(program, all_need_it).unwrap_or(false)
}

fn read_program<T>(program: &OsStr, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    read(&system::map(&File::open(locate(program)?).ok()?).ok()?)
}

fn choose_among(built_for: &[String]) -> Result<Target, Error> {
    let supported: Vec<Target> = built_for.iter().filter_map(|name| name.parse().ok()).collect();
    // SPIR-V loads on any target.
    let is_specific = |name: &&String| name.starts_with("gfx");
    match (supported.first(), built_for.iter().find(is_specific)) {
        (Some(&first), _) if !supported.contains(&DEFAULT_TARGET) => Ok(first),
        (None, Some(other)) => parse_target(other)
            .map_err(|error| Error::Failed(format!("the program has no code that consan can run: {error}"))),
        _ => Ok(DEFAULT_TARGET),
    }
}

/// The file that starting this program would execute.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(PathBuf::from(program)).filter(|path| path.is_file());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_software_gpu_follows_the_program() {
        let chosen = |names: &str| choose_among(&Vec::from_iter(names.split_whitespace().map(String::from)));
        assert_eq!(chosen("").unwrap(), Target::Gfx942);
        assert_eq!(chosen("gfx90a gfx942").unwrap(), Target::Gfx942);
        assert_eq!(chosen("gfx1030 gfx1100").unwrap(), Target::Gfx1100);
        assert_eq!(chosen("gfx11-generic").unwrap(), Target::Gfx1100);
        assert_eq!(chosen("gfx12-generic gfx9-4-generic").unwrap(), Target::Gfx942);
        for name in ["gfx1030", "gfx10-3-generic"] {
            assert!(chosen(name).unwrap_err().to_string().contains(name));
        }
    }

    #[test]
    fn each_lack_of_a_machine_is_told_apart() {
        let root = tempfile::tempdir().unwrap();
        let after = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
            hardware_under(root.path())
        };
        let node = |number, version| {
            let path = format!("sys/devices/virtual/kfd/kfd/topology/nodes/{number}/properties");
            after(&path, &format!("simd_count 4\ngfx_target_version {version}\ndrm_render_minor 128\n"))
        };
        assert!(matches!(node(0, 0), Err(Lack::Driver)));
        assert!(matches!(after("dev/dxg", ""), Err(Lack::Wsl)));
        assert!(matches!(after("dev/kfd", ""), Err(Lack::Gpu)));
        assert!(matches!(node(1, 100_306), Err(Lack::Access { .. })));
        assert!(after("dev/dri/renderD128", "").unwrap_err().to_string().contains("gfx1036"));
        assert_eq!(node(2, 90_010).unwrap(), Target::Gfx90a);
    }
}
