//! What the first release wrote still gives the same findings and ids. `fixtures/released/README.md` lists the files.

use std::fs;
use std::path::PathBuf;

use consan_harness::*;
use serde_json::{Value, json};

use super::read_json;

fn released(name: &str) -> PathBuf {
    fixture(&format!("released/{name}"))
}

/// Every released field is there, with its value. Only hints may be worded anew.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (_, Value::Object(fields)) => {
            for (key, field) in fields.iter().filter(|(key, _)| *key != "hint") {
                assert_keeps(&new[key], field, &format!("{path}.{key}"));
            }
        }
        (Value::Array(items), Value::Array(old)) if items.len() == old.len() => {
            for (at, (item, old)) in items.iter().zip(old).enumerate() {
                assert_keeps(item, old, &format!("{path}[{at}]"));
            }
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[track_caller]
fn assert_gives(outcome: &Outcome, report: &str) {
    let old = read_json(released(report));
    for field in ["verdict", "dispatches", "coverage", "findings", "kernels", "analysis"] {
        assert_keeps(&outcome.report[field], &old[field], field);
    }
}

#[test]
fn released_traces_reports_and_baselines_work_alone() {
    for name in ["mistakes", "stripped"] {
        let (trace, report) = (released(&format!("{name}.trace")), format!("{name}.json"));
        assert_gives(&Consan::replay(&trace).exits(RACE), &report);
        let merged = Consan::new("merge").arg(released(&report)).exits(RACE);
        assert_gives(&merged, &report);
        assert_eq!(json!([merged.report["checks"], merged.findings()[0]["check"]]), json!([["races"], "races"]));
        let known = Consan::replay(&trace).arg("--suppressions").arg(released(&format!("{name}.known"))).exits(CLEAN);
        assert_eq!(json!([known.findings(), known.report["unmatched_suppressions"]]), json!([[], []]));
    }
}

#[test]
fn a_released_shard_merges_with_a_new_one() {
    let new = Consan::replay(released("mistakes.trace")).args(["--shard", "1/2", "--json", "r"]).exits(RACE);
    assert_gives(
        &Consan::new("merge").arg(released("shard-0-of-2.json")).arg(new.path("r")).exits(RACE),
        "mistakes.json",
    );
}

#[test]
fn released_files_work_together_with_a_new_run() {
    // The last four digits of an id depend on the compiler.
    let counts = |report: &Value| {
        let mut counts = std::collections::BTreeMap::<String, u64>::new();
        for finding in report["findings"].as_array().unwrap() {
            *counts.entry(finding["id"].as_str().unwrap()[..12].into()).or_default() +=
                finding["count"].as_u64().unwrap();
        }
        counts
    };
    let program = Build::fixture("released/mistakes.hip").compile();
    let options = ["--memory", "lds,global", "-o", "trace", "--json", "r", "--write-suppressions", "known"];
    let new = Consan::run("gfx942").args(options).program(program).exits(RACE);
    let (old, new_counts) = (counts(&read_json(released("mistakes.json"))), counts(&read_json(new.path("r"))));
    assert!(old.keys().eq(new_counts.keys()), "{old:?}\n{new}");
    let sum = old.iter().map(|(id, count)| (id.clone(), count + new_counts[id])).collect();

    let both = || Consan::replay(released("mistakes.trace")).arg(new.path("trace"));
    assert_eq!(counts(&both().exits(RACE).report), sum);
    let merged = Consan::new("merge").arg(released("mistakes.json")).arg(new.path("r")).exits(RACE);
    assert_eq!(counts(&merged.report), sum);
    for known in [released("mistakes.known"), new.path("known")] {
        assert!(fs::read_to_string(&known).unwrap().lines().count() > old.len());
        both().arg("--suppressions").arg(known).exits(CLEAN);
    }
}
