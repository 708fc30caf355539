//! One mistake is one race, however often the compiler copied it.

use std::fs;

use consan_harness::*;
use serde_json::Value;

fn run(limits: &str) -> Outcome {
    let program = Build::fixture("command/unrolled.hip").compile();
    let consan = Consan::run("gfx942").args(["-o", "trace", "--junit", "junit"]);
    consan.program(program).program_args(limits.split(' ')).exits(RACE).says("found 2 races;")
}

fn total(outcome: &Outcome) -> u64 {
    outcome.findings().iter().map(|finding| finding["count"].as_u64().unwrap()).sum()
}

fn is_folded(outcome: &Outcome) -> bool {
    outcome.findings().iter().all(|finding| finding["includes_copies"] == true)
}

#[test]
fn a_small_report_keeps_the_copies_and_a_large_one_folds_them() {
    let small = run("3");
    assert!(small.findings().len() == 3 * 3 + 3 && !is_folded(&small), "{small}");
    assert!(fs::read_to_string(small.path("junit")).unwrap().contains(r#"message="2 races""#));

    // The second dispatch alone is too large, and the first is not.
    let large = run("3 24");
    assert!(large.findings().len() == 2 && is_folded(&large), "{large}");
    // At step k, 64 - k lanes of each wave read the other's half, and at the end all 64 do. Each of those reads races
    // with the store of every step.
    let races = |steps: u64| 2 * steps * (0..steps).map(|step| 64 - step).sum::<u64>() + 2 * steps * 64;
    assert_eq!((total(&small), total(&large)), (races(3), races(3) + races(24)));

    let shard = |shard| Consan::replay(large.path("trace")).args(["--shard", shard, "--json", "r"]).exits(RACE);
    let shards = ["0/2", "1/2"].map(shard);
    assert_eq!(
        Consan::new("merge").args(shards.iter().map(|shard| shard.path("r"))).exits(RACE).findings(),
        large.findings()
    );

    let line = |finding: &Value| format!("id:{}\n", finding["id"].as_str().unwrap());
    fs::write(small.path("known"), String::from_iter(small.findings().iter().map(line))).unwrap();
    let known = Consan::replay(large.path("trace")).arg("--suppressions").arg(small.path("known")).exits(CLEAN);
    assert_eq!(known.says("0 new, 2 suppressed").report["unmatched_suppressions"], Value::Array(Vec::new()));
}
