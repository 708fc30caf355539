//! `llvm-objdump`, as the oracle for what some bytes mean.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

/// Runs an LLVM tool and returns what it printed.
pub fn run(command: &mut Command) -> String {
    let name = command.get_program().to_owned();
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {name:?}, from LLVM 22: {error}"));
    assert!(output.status.success(), "{name:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn target_options(target: &str, lanes: u32) -> [String; 2] {
    let features = if target.starts_with("gfx9") { "" } else { ",+real-true16" };
    [format!("--mcpu={target}"), format!("--mattr=+wavefrontsize{lanes}{features}")]
}

/// The text of each encoding. It is empty where LLVM finds no instruction of exactly that size.
pub fn disassemble(target: &str, lanes: u32, encodings: &[Vec<u8>]) -> Vec<String> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    fs::write(folder.path().join("code"), encodings.concat()).expect("room for the code");
    fs::write(folder.path().join("code.s"), ".incbin \"code\"\n").expect("room for the source");
    let tool = |name, arguments: &[&str]| {
        run(Command::new(name).current_dir(&folder).args(target_options(target, lanes)).args(arguments))
    };
    tool("llvm-mc-22", &["--triple=amdgcn-amd-amdhsa", "--filetype=obj", "code.s", "-o", "code.o"]);
    let listing = tool("llvm-objdump-22", &["--disassemble", "--disassemble-zeroes", "code.o"]);
    let lines: HashMap<_, _> = listing.lines().filter_map(parse_line).collect();
    let mut address = 0;
    let texts = encodings.iter().map(|bytes| {
        address += bytes.len();
        lines.get(&(address - bytes.len(), bytes.len())).copied().unwrap_or_default().to_owned()
    });
    texts.collect()
}

/// A line is `text // ADDRESS: WORD WORD`, and perhaps a branch target. This gives its address, size and text.
fn parse_line(line: &str) -> Option<((usize, usize), &str)> {
    let (text, comment) = line.split_once("// ")?;
    let (address, words) = comment.split_once(": ")?;
    let words = words.split(' ').take_while(|word| u32::from_str_radix(word, 16).is_ok()).count();
    Some(((usize::from_str_radix(address, 16).ok()?, 4 * words), text.trim()))
}
