mod broken_clones;
mod compiled_code;

use consan_harness::{Build, TARGETS};
use consan_isa::Target;

fn targets() -> [Target; TARGETS.len()] {
    TARGETS.map(|name| name.parse().unwrap())
}

fn compile(fixture: &str, target: Target, flags: &str) -> Vec<u8> {
    std::fs::read(Build::fixture(fixture).target(target.name()).flags(flags).code_object().compile()).unwrap()
}
