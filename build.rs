//! Builds the software GPU and the hook, in the command's own profile, for the command to embed.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

struct Library {
    package: &'static str,
    file: &'static str,
    /// Names a ready-built file to embed instead.
    override_variable: &'static str,
    folders: &'static [&'static str],
}

const LIBRARIES: [Library; 2] = [
    Library {
        package: "consan-sim",
        file: "libconsan_sim.so",
        override_variable: "CONSAN_SIM_LIBRARY",
        folders: &["sim", "isa"],
    },
    Library {
        package: "consan-record",
        file: "libconsan_record.so",
        override_variable: "CONSAN_HOOK_LIBRARY",
        folders: &["record", "instrument", "trace", "isa"],
    },
];

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let mut to_build = Vec::new();
    for library in &LIBRARIES {
        println!("cargo::rerun-if-env-changed={}", library.override_variable);
        match env::var_os(library.override_variable).filter(|path| !path.is_empty()) {
            Some(path) => {
                println!("cargo::rerun-if-changed={}", path.display());
                copy(Path::new(&path), &out.join(library.file))?;
            }
            None => to_build.push(library),
        }
    }
    if !to_build.is_empty() {
        let built = build(&to_build, &out)?;
        for library in to_build {
            copy(&built.join(library.file), &out.join(library.file))?;
        }
    }
    Ok(())
}

/// Returns the folder that holds the libraries.
fn build(libraries: &[&Library], out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    // Clippy, builds and tests each have their own `OUT_DIR`, so the libraries are built beside the profiles' folders.
    let profile_folder = out.ancestors().find(|folder| folder.join(".cargo-lock").exists());
    let target_folder = &profile_folder.and_then(Path::parent).unwrap_or(out).join("embedded");
    let folder_name = profile_folder.and_then(|folder| folder.file_name()?.to_str()).unwrap_or("release");
    let profile = if folder_name == "debug" { "dev" } else { folder_name };
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var_os("CARGO").ok_or("CARGO is not set")?);
    cargo.args(["build", "--profile", profile, "--locked", "--target", &target]);
    // The outer cargo holds the lock on its own build folder.
    cargo.env("CARGO_TARGET_DIR", target_folder).env("CARGO_BUILD_BUILD_DIR", target_folder);
    // Clippy's wrapper would make the same sources look like another build.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CLIPPY_ARGS");
    println!("cargo::rerun-if-changed=Cargo.toml\ncargo::rerun-if-changed=Cargo.lock");
    for library in libraries {
        cargo.args(["--package", library.package]);
        for folder in library.folders {
            println!("cargo::rerun-if-changed={folder}/src\ncargo::rerun-if-changed={folder}/Cargo.toml");
        }
    }
    if !cargo.status()?.success() {
        return Err("the embedded libraries did not build".into());
    }
    Ok(target_folder.join(target).join(folder_name))
}

fn copy(from: &Path, to: &Path) -> Result<(), String> {
    fs::copy(from, to).map(drop).map_err(|error| format!("cannot copy {}: {error}", from.display()))
}
