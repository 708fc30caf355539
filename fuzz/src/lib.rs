//! The fuzz targets. `just fuzz NAME` drives one with libFuzzer, and `cargo test` with seeded mutations.
//!
//! Each has `seeds`, which are valid inputs, and `run`, which panics on a fault and returns whether the input was
//! accepted.

pub mod bundle;
pub mod decoder;
pub mod rewriter;
pub mod trace;
#[cfg(test)]
mod twins;

use consan_harness::{Build, TARGETS};

/// Small kernels with LDS, barriers, atomics, a spin and calls.
fn kernels() -> Build {
    Build::fixture("fuzz/kernels.hip")
}

fn compiled(build: Build) -> Vec<u8> {
    std::fs::read(build.compile()).unwrap()
}

/// One for each target, without debug information.
fn code_objects() -> [Vec<u8>; TARGETS.len()] {
    TARGETS.map(|target| compiled(kernels().target(target).code_object().flags("-g0")))
}
