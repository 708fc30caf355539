mod descriptors;
mod effects;
mod generated;
mod objdump;
mod stated;

use std::fs;
use std::process::Command;

use crate::{Target, WaveSize};

/// The contents of a section, once `llvm-mc` has assembled `source`.
fn assemble(target: Target, wave_size: WaveSize, source: &str, section: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.s"), source).unwrap();
    objdump::run(
        Command::new("llvm-mc-22")
            .current_dir(&folder)
            .args(objdump::target_options(target.name(), wave_size.lanes()))
            .args(["--triple=amdgcn-amd-amdhsa", "--filetype=obj", "code.s", "-o", "code.o"]),
    );
    let dump = format!("--dump-section={section}=bytes");
    objdump::run(Command::new("llvm-objcopy-22").current_dir(&folder).args([&dump, "code.o"]));
    fs::read(folder.path().join("bytes")).unwrap()
}
