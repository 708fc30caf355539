use std::fs;

use consan_harness::{CLEAN, Consan, INCOMPLETE, RACE, consan_binary, tool};

use super::{Expectations, runtimes};

#[test]
fn children_and_grandchildren_land_in_one_trace() {
    for runtime in runtimes() {
        let script = r#"clean & (racy; clean) & sh -c '"$PROGRAM" file "$CLEAN"'; wait"#;
        runtime.run_script(script).exits(RACE).recorded_whole(4).blames(&["loaded"]);
    }
}

#[test]
fn a_child_forked_before_the_runtime_starts_records_for_itself() {
    for runtime in runtimes() {
        runtime.run("fork racy sync join clean verify").exits(RACE).recorded_whole(2).blames(&["racy"]);
    }
}

#[test]
fn a_child_forked_with_work_in_flight_leaves_the_recording_alone() {
    for runtime in runtimes() {
        runtime.run("wait fork _exit join release clean verify").exits(CLEAN).recorded_whole(2);
    }
}

#[test]
fn other_tools_and_preloads_survive() {
    for runtime in runtimes() {
        let other = runtime.build("other_tool", "-shared -fPIC -Wl,--as-needed");
        runtime
            .run("require-symbol=other_tool_is_preloaded clean verify")
            .env("HSA_TOOLS_LIB", &other)
            .env("LD_PRELOAD", &other)
            .exits(CLEAN)
            .recorded_whole(1)
            .says("the other tool saw a kernel");
    }
}

#[test]
fn a_process_that_escapes_the_hook_never_passes() {
    for runtime in runtimes() {
        runtime.run_script("clean; unset HSA_TOOLS_LIB; LD_PRELOAD=${LD_PRELOAD%:*}; racy").exits(INCOMPLETE);
        runtime.run_script("unset CONSAN_REQUEST; racy").arg("--allow-empty").exits(INCOMPLETE);
    }
}

#[test]
fn a_program_that_overwrites_the_list_of_tools_is_still_checked() {
    for runtime in runtimes() {
        let other = runtime.build("other_tool", "-shared -fPIC -Wl,--as-needed");
        let script = r#"unset HSA_TOOLS_LIB; racy; export HSA_TOOLS_LIB="$OTHER"; racy"#;
        runtime.run_script(script).env("OTHER", other).exits(RACE).recorded_whole(2);
    }
}

#[test]
fn the_traces_of_four_mpi_ranks_replay_as_one() {
    for runtime in runtimes() {
        let folder = tempfile::tempdir().unwrap();
        let mut mpirun = tool("mpirun");
        mpirun.env("PRTE_MCA_oob_tcp_if_include", "lo").env("OMPI_MCA_oob_tcp_if_include", "lo");
        mpirun.args("--allow-run-as-root --oversubscribe --timeout 240 --host localhost:4 -n 4".split(' '));
        mpirun.arg(consan_binary()).args(["run", "--sim", runtime.0.target]);
        mpirun.args("--strict --record-only -o t.%q{OMPI_COMM_WORLD_RANK} -- sh -c".split(' '));
        mpirun.arg(r#"[ "$OMPI_COMM_WORLD_RANK" = 2 ] && shift; exec "$0" file "$1""#).arg(runtime.plain_hsa());
        consan_harness::succeed(mpirun.args([runtime.racy_module(), runtime.clean_module()]).current_dir(&folder));

        let traces = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let outcome = Consan::new("replay").args(traces).exits(RACE).recorded_whole(4);
        let [finding] = outcome.findings() else { panic!("expected one finding from {outcome}") };
        assert_eq!(finding["ranks"], serde_json::json!([0, 1, 3]));
    }
}
