use std::time::{Duration, Instant};
use std::{fs, thread};

use consan_harness::{CLEAN, Consan, FAILED, INCOMPLETE, RACE};
use libc::{SIGABRT, SIGINT, SIGKILL, SIGTERM};

use super::{Expectations, runtimes};

#[test]
fn a_dispatch_that_was_waited_for_survives_sigkill() {
    for runtime in runtimes() {
        let outcome = runtime.run(&format!("scatter=20 racy sync raise={SIGKILL}")).exits(RACE).blames(&["racy"]);
        assert_eq!(outcome.program_ended_with(128 + SIGKILL).report["dispatches"], 2);
    }
}

#[test]
fn a_program_that_waits_and_then_skips_its_exit_handlers_passes() {
    for runtime in runtimes() {
        runtime.run_plain(&[("_exit", &runtime.clean_module())]).exits(CLEAN).recorded_whole(1);
    }
}

#[test]
fn skipping_the_exit_handlers_with_work_in_flight_is_incomplete() {
    for runtime in runtimes() {
        runtime.run("clean sync wait _exit").exits(INCOMPLETE).blames(&[]);
    }
}

#[test]
fn returning_from_main_waits_for_work_in_flight() {
    for runtime in runtimes() {
        runtime.run("scatter=20 racy").exits(RACE).recorded_whole(2).blames(&["racy"]);
        runtime.run_plain(&[("leave", &runtime.clean_module())]).exits(CLEAN).recorded_whole(1);
    }
}

#[test]
fn a_race_in_open_chunks_survives_an_abort_a_trap_and_a_fault() {
    for runtime in runtimes() {
        for steps in ["wait=racy abort", "trap=racy sync-or-abort", "fault=racy sync-or-abort"] {
            runtime.run(steps).exits(RACE).blames(&["interrupted"]).program_ended_with(128 + SIGABRT);
        }
    }
}

#[test]
fn a_trap_on_a_queue_with_no_handler_aborts_and_invents_no_race() {
    for runtime in runtimes() {
        let module = runtime.module("-DRACY=0 -DTRAP");
        runtime.run_plain(&[("file", &module)]).exits(128 + SIGABRT).blames(&[]).says("checked 256 accesses");
    }
}

#[test]
fn a_hang_that_a_signal_ends_is_reported_and_leaves_nothing_behind() {
    for runtime in runtimes() {
        for signal in [SIGTERM, SIGINT] {
            let mut running = runtime.run("wait=racy say=hanging sync").args(["-o", "trace"]).spawn();
            running.wait_for_stdout("hanging");
            let group = running.id();
            if signal == SIGINT {
                running.signal_group(signal)
            } else {
                running.signal(signal)
            }
            let outcome = running.finish().exited(RACE).blames(&["interrupted"]).program_ended_with(128 + signal);

            let files: Vec<_> = fs::read_dir(outcome.path("")).unwrap().map(|file| file.unwrap().file_name()).collect();
            assert_eq!(files, ["trace"]);
            // SAFETY: `kill` takes no pointer, and signal 0 is never sent.
            assert_eq!(unsafe { libc::kill(-group, 0) }, -1, "a process is left");
        }
    }
}

#[test]
fn a_hung_kernels_race_reaches_the_file_before_any_signal() {
    for runtime in runtimes() {
        let folder = tempfile::tempdir().unwrap();
        let [trace, copy] = ["trace", "copy"].map(|name| folder.path().join(name));
        let mut running = runtime.run("wait=racy say=hanging sync").arg("-o").arg(&trace).spawn();
        running.wait_for_stdout("hanging");
        let deadline = Instant::now() + Duration::from_secs(120);
        while fs::copy(&trace, &copy).is_err() || Consan::replay(&copy).finish().status != RACE {
            assert!(Instant::now() < deadline, "the open chunks were never written");
            thread::sleep(Duration::from_millis(100));
        }
        running.signal_group(SIGKILL);
        running.finish();
        Consan::replay(&trace).exits(RACE).blames(&["interrupted"]);
    }
}

#[test]
fn a_signal_that_the_program_handles_is_not_fatal() {
    for runtime in runtimes() {
        runtime.run(&format!("wait chain-handler raise={SIGTERM} release verify")).exits(CLEAN).recorded_whole(1);
    }
}

/// A limit on files' size stands in for a full disk, which a test cannot make without privileges. The first limit
/// stops the drain thread, and the second the launching thread.
#[test]
fn a_failed_write_is_reported_and_the_program_still_ends() {
    for runtime in runtimes() {
        for limit in [100_000, 1000] {
            let steps = format!("clean verify limit-files={limit} scatter=100 verify clean verify");
            runtime.run(&steps).arg("--record-only").exits(FAILED).says("cannot write the trace").program_ended_with(0);
        }
    }
}

#[test]
fn races_are_still_found_once_the_launcher_cannot_write() {
    let runtime = runtimes().next().unwrap();
    for (last, status) in [("clean", FAILED), ("racy", RACE)] {
        let script = format!(r#"prlimit --pid $PPID --fsize=100000 && exec "$0" scatter=100 verify {last}"#);
        let consan = runtime.consan().args(["-o", "trace"]).program("sh").program_args(["-c", &script]);
        consan.program_args([runtime.application()]).exits(status).says("cannot write the trace").program_ended_with(0);
    }
}
