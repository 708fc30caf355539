//! No cut or changed bit turns a race into a pass or invents one, and traces from earlier releases still replay.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use consan_harness::{Build, CLEAN, Consan, FAILED, INCOMPLETE, Outcome, RACE, fixture};

const DAMAGES: u64 = 1000;
const ADDRESS_SPACE: libc::rlim_t = 2 << 30;
/// Enough for a dispatch to take several blocks, so that losing one leaves waves cut in their middle.
const ROUNDS: &str = "48";

fn record(variant: &str, status: i32) -> Outcome {
    let program = Build::fixture("golden/ordering.hip").compile();
    let run = Consan::run("gfx942").args(["--memory", "lds,global", "-o", "trace"]);
    run.program(program).program_args([variant, ROUNDS]).exits(status)
}

fn replay_in_little_memory(trace: &Path) -> Outcome {
    let limit = || {
        let limit = libc::rlimit { rlim_cur: ADDRESS_SPACE, rlim_max: ADDRESS_SPACE };
        // SAFETY: the pointer is to a live `rlimit`.
        if unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: `limit` makes one system call and does not allocate.
    Consan::replay(trace).with(|command| unsafe { command.pre_exec(limit) }).timeout(Duration::from_secs(60)).finish()
}

/// Half of the damage is at or just after the start of a frame, where uniform offsets would seldom fall.
fn damaged(whole: &[u8], frames: &[usize], seed: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let offset = match rng.u8(..6) {
        0 => frames[rng.usize(..frames.len())],
        1 | 2 => (frames[rng.usize(..frames.len())] + rng.usize(..64)).min(whole.len() - 1),
        _ => rng.usize(..whole.len()),
    };
    let mut bytes = whole.to_vec();
    if rng.bool() {
        bytes.truncate(offset);
    } else {
        bytes[offset] ^= 1 << rng.u8(..8);
    }
    bytes
}

/// Each of `statuses` must occur, and no other. Any finding must be one of the whole trace's.
fn check_damage(run: &Outcome, statuses: &[i32]) {
    let whole = fs::read(run.path("trace")).unwrap();
    let mut frames: Vec<_> = (0..whole.len()).filter(|&offset| whole[offset..].starts_with(b"\xc5FRM")).collect();
    frames.push(0);
    replay_in_little_memory(&run.path("trace")).exited(run.status);
    let mut unseen = statuses.to_vec();
    for seed in 0..DAMAGES {
        fs::write(run.path("damaged"), damaged(&whole, &frames, seed)).unwrap();
        let replay = replay_in_little_memory(&run.path("damaged"));
        assert!(statuses.contains(&replay.status), "seed {seed}: {replay}");
        for finding in replay.findings() {
            assert!(run.findings().iter().any(|real| real["id"] == finding["id"]), "seed {seed}: {replay}");
        }
        unseen.retain(|&status| status != replay.status);
    }
    assert!(unseen.is_empty(), "no damage gave {unseen:?}");
}

#[test]
fn a_damaged_clean_trace_neither_passes_nor_races() {
    check_damage(&record("clean", CLEAN), &[INCOMPLETE, FAILED]);
}

#[test]
fn a_damaged_racy_trace_never_passes() {
    check_damage(&record("racy", RACE), &[RACE, INCOMPLETE, FAILED]);
}

/// These were recorded from `golden/ordering.hip` in the format version that they name. Never record them again: add new ones.
#[test]
fn golden_traces_still_replay() {
    [1, 2].into_iter().for_each(replay_golden_traces);
    // This one comes from `command/mistakes.hip`, and omits its clean dispatches.
    let found = "found 1 invalid access, 1 uninitialised read and 2 stream races";
    Consan::replay(fixture("golden/mistakes-2.trace")).exits(RACE).says(found);
}

fn replay_golden_traces(version: u32) {
    let clean = Consan::replay(fixture(&format!("golden/clean-{version}.trace"))).exits(CLEAN);
    assert_eq!((&clean.report["dispatches"], clean.findings().len()), (&4.into(), 0), "{clean}");

    let racy = Consan::replay(fixture(&format!("golden/racy-{version}.trace")))
        .exits(RACE)
        .says("uint4 other = tile[THREADS - 1 - t];");
    let [finding] = racy.findings() else { panic!("expected one finding from {racy}") };
    assert_eq!((&finding["kind"], &finding["cause"]), (&"read-write".into(), &"missing-barrier".into()));
    let mut lines = [0, 1].map(|access| finding["accesses"][access]["frames"][0]["line"].as_u64());
    lines.sort();
    assert_eq!(lines, [Some(21), Some(23)]);
}
