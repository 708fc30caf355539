//! Runtimes that cannot be had here, played by `other_runtime.hip` on top of a real one.

use consan_harness::{CLEAN, Consan, FAILED, INCOMPLETE, RACE};

use super::{Expectations, Runtime, runtimes};

fn on(runtime: Runtime, release: &str, steps: &str) -> Consan {
    let script = format!(r#"LD_PRELOAD="$TOOL:$LD_PRELOAD" HSA_TOOLS_LIB="$TOOL $HSA_TOOLS_LIB" "$0" {steps}"#);
    let consan = runtime.consan().env("TOOL", runtime.build("other_runtime", "-shared -fPIC")).env("RUNTIME", release);
    consan.program("sh").program_args(["-c", &script]).program_args([runtime.application()])
}

#[test]
fn queues_from_descriptors_and_counted_queues_are_recorded() {
    for runtime in runtimes().take(1) {
        let outcome = on(runtime, "descriptor", "racy streams").exits(RACE).recorded_whole(11).blames(&["racy"]);
        outcome.says("priority 2").says("mask 0xff of 32").says("the runtime made a copy queue");
        on(runtime, "counted", "racy streams").exits(RACE).recorded_whole(11).blames(&["racy"]).says("priority 0");
    }
}

#[test]
fn work_that_takes_an_unknown_route_is_incomplete_and_not_merely_empty() {
    for runtime in runtimes().take(1) {
        for (release, sign) in [
            ("new-descriptor", "made a queue in a way"),
            ("new-call", "made a queue in a way"),
            ("new-call-unprofiled", "`racy` ran outside the hook"),
            ("new-packet", "format 3"),
        ] {
            on(runtime, release, "racy sync").arg("--allow-empty").exits(INCOMPLETE).says(sign).program_ended_with(0);
        }
    }
}

#[test]
fn a_table_of_another_version_is_never_called() {
    for runtime in runtimes().take(1) {
        for (release, verdict) in [("old", "this runtime is too old"), ("future", "this runtime is too new")] {
            on(runtime, release, "clean verify").exits(FAILED).says(verdict).program_ended_with(0);
        }
    }
}

#[test]
fn a_signal_in_device_memory_is_left_to_the_gpu_and_still_follows_the_records() {
    for runtime in runtimes() {
        runtime.run_plain(&[("device-signal", &runtime.clean_module())]).exits(CLEAN).recorded_whole(1);
    }
}

#[test]
fn hip_may_not_ring_the_doorbell_itself() {
    for runtime in runtimes().take(1) {
        runtime.run_script("clean").env("DEBUG_CLR_DIRECT_DOORBELL", "1").exits(CLEAN);
        runtime.run_script("export DEBUG_CLR_DIRECT_DOORBELL=1; clean").exits(FAILED).says("hides its kernels");
    }
}

#[test]
fn a_program_that_uses_hsa_itself_has_no_streams_to_check() {
    for runtime in runtimes().take(1) {
        let run = || runtime.run_plain(&[("file", &runtime.clean_module())]);
        run().args(["--check", "all"]).exits(INCOMPLETE).says("went unchecked between dispatches");
        run().args(["--check", "races,bounds,uninit"]).exits(CLEAN);
    }
}
