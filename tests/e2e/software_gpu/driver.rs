//! Calls that newer runtimes make, and those that the software GPU lacks.

use consan_harness::{CLEAN, Consan, FAILED, TARGETS};

use super::build;

fn calls(name: &str) -> Consan {
    Consan::sim(TARGETS[0]).program(build("driver").flags("-lhsa-runtime64").compile()).program_args([name])
}

#[test]
fn virtual_memory_is_mapped_by_the_drivers_own_request() {
    calls("newest").exits(CLEAN).says("16 checks, 0 failed");
}

#[test]
fn what_is_refused_is_named() {
    let outcome = calls("lacking")
        .exits(CLEAN)
        .says("asked for request 0x7e of the compute driver, which the software GPU lacks");
    outcome.says("request 0x44 of the graphics driver").says("libdrm's amdgpu_cs_ctx_create");
}

#[test]
fn a_vendor_dispatch_is_a_stop_that_names_it() {
    calls("vendor_dispatch").exits(FAILED).says("lacks vendor packets of format 3");
}
