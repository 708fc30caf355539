use consan_harness::{CLEAN, RACE};

use super::{Expectations, runtimes};

#[test]
fn threads_launch_on_more_streams_than_there_are_queues() {
    for runtime in runtimes() {
        runtime.run("threads racy sync").exits(RACE).recorded_whole(121).blames(&["racy"]);
    }
}

#[test]
fn events_order_streams_and_time_kernels() {
    for runtime in runtimes() {
        runtime.run("streams events").exits(CLEAN).recorded_whole(11);
    }
}

#[test]
fn each_replay_of_a_graph_is_recorded() {
    for runtime in runtimes() {
        runtime.run("graph").exits(RACE).recorded_whole(6).blames(&["racy"]);
    }
}

#[test]
fn a_kernel_can_wait_for_a_flag_that_the_host_sets_after_launching() {
    for runtime in runtimes() {
        runtime.run("clean sync wait clean release verify").exits(CLEAN).recorded_whole(3);
    }
}

#[test]
fn recording_outlives_a_device_reset_and_a_cooperative_queue() {
    for runtime in runtimes() {
        let steps = "cooperative verify reset racy cooperative verify";
        runtime.run(steps).exits(RACE).recorded_whole(3).blames(&["racy"]);
    }
}

#[test]
fn a_full_ring_loses_no_dispatch_and_no_signal() {
    for runtime in runtimes() {
        runtime.run_plain(&[("many", &runtime.clean_module())]).exits(CLEAN).recorded_whole(200);
    }
}

#[test]
fn one_doorbell_may_overfill_an_empty_ring_whose_first_packet_waits_for_the_host() {
    for runtime in runtimes() {
        runtime.run_plain(&[("batches", &runtime.clean_module())]).exits(CLEAN).recorded_whole(311);
    }
}

#[test]
fn the_result_does_not_depend_on_how_many_threads_pack() {
    for runtime in runtimes().take(1) {
        let reports = ["1", "7"].map(|jobs| {
            let outcome = runtime.run("scatter=100 racy=64 repeat=20 sync").args(["--jobs", jobs]).exits(RACE);
            let outcome = outcome.recorded_whole(22);
            [outcome.report["findings"].clone(), outcome.report["kernels"].clone()]
        });
        assert_eq!(reports[0], reports[1]);
    }
}
