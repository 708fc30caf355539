//! Shards, ranks and `merge`.

use std::fs;

use consan_harness::*;
use serde_json::{Value, json};

use super::{files_in, kernels, read_json, replay};

fn results(report: &Value) -> [&Value; 6] {
    ["verdict", "dispatches", "coverage", "findings", "kernels", "capture"].map(|field| &report[field])
}

#[test]
fn merged_shards_equal_the_whole_and_a_missing_one_gives_90() {
    for (options, status) in [("", RACE), ("--kernel clean", CLEAN)] {
        let whole = replay(options).exits(status);
        // The last count exceeds the clean kernel's workgroups.
        for count in [2, 3, 11] {
            let shards: Vec<_> = (0..count)
                .map(|index| replay(&format!("{options} --shard {index}/{count} --json r")).finish())
                .collect();
            let merge =
                |skipped| Consan::new("merge").args(shards.iter().rev().skip(skipped).map(|shard| shard.path("r")));
            assert_eq!(results(&merge(0).exits(status).report), results(&whole.report));
            if status == CLEAN {
                merge(1).exits(INCOMPLETE).says(&format!("a shard is missing: {}/{count}", count - 1));
                merge(1).arg("--allow-incomplete").exits(CLEAN);
            }
        }
    }
}

#[test]
fn four_ranks_are_one_report() {
    let folder = tempfile::tempdir().unwrap();
    let mut mpirun = tool("mpirun");
    mpirun
        .args(["--allow-run-as-root", "--oversubscribe", "-n", "4", "--mca", "oob_tcp_if_include", "lo"])
        .current_dir(&folder);
    // A rank that exits with 89 would make mpirun end the others.
    mpirun.arg(consan_binary()).args([
        "run",
        "--sim",
        "gfx942",
        "--record-only",
        "-o",
        "t.%q{OMPI_COMM_WORLD_RANK}",
        "--",
    ]);
    succeed(
        mpirun
            .args(["sh", "-c", r#"[ $((OMPI_COMM_WORLD_RANK % 2)) = 1 ] && exec "$0" racy; "$0" clean"#])
            .arg(kernels()),
    );
    let names = files_in(folder.path());
    assert_eq!(names, ["t.0", "t.1", "t.2", "t.3"]);
    let traces = names.iter().map(|name| folder.path().join(name));

    let whole = Consan::new("replay").args(traces.clone()).exits(RACE).says("ranks: 1, 3");
    assert_eq!(
        json!([whole.findings().len(), whole.findings()[0]["ranks"], whole.report["dispatches"]]),
        json!([1, [1, 3], 4])
    );
    let ranks: Vec<_> = traces.map(|trace| Consan::replay(trace).args(["--json", "r"]).finish()).collect();
    let merged = Consan::new("merge").args(ranks.iter().rev().map(|rank| rank.path("r"))).exits(RACE);
    assert_eq!(results(&merged.report), results(&whole.report));
}

#[test]
fn merge_keeps_failures_and_refuses_a_newer_schema() {
    let clean = replay("--kernel clean --json r").exits(CLEAN);
    let failed = Consan::run("gfx942").args(["--json", "r"]).program("false").exits(1);
    let merge = || Consan::new("merge").args([clean.path("r"), failed.path("r")]);
    merge().exits(1);
    let mut newer = read_json(failed.path("r"));
    newer["schema"] = 2.into();
    fs::write(failed.path("r"), newer.to_string()).unwrap();
    merge().exits(FAILED).says("newer");
}

#[test]
fn output_paths_expand() {
    let running = replay("--json r.%p.%h.%q{NAME}").env("NAME", "x").spawn();
    let name = format!("r.{}.{}.x", running.id(), succeed(tool("uname").arg("-n")).trim());
    let outcome = running.finish().exited(RACE);
    assert_eq!(files_in(&outcome.path("")), [name]);
}
