mod broken_clones;
mod compiled_code;

use consan_harness::Build;
use consan_isa::Target;

fn compile(fixture: &str, target: Target, flags: &str) -> Vec<u8> {
    std::fs::read(Build::fixture(fixture).target(target.name()).flags(flags).code_object().compile()).unwrap()
}
