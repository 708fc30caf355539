//! Runs that are too large for the reference checker, or that leave the screen's usual paths. Anything quadratic in
//! them would take many minutes.

use consan_replay::Options;
use consan_trace::table::{Completion, Counter};

use crate::script::{A, B, GLOBAL, Script, add, fetch_add, poll, read, write};

const WORKGROUPS: u32 = 30_000;
const COUNTER: u32 = GLOBAL;

fn slot(workgroup: u64) -> u32 {
    GLOBAL + 64 + 8 * workgroup as u32
}

fn workgroups() -> impl Iterator<Item = u64> {
    0..WORKGROUPS.into()
}

#[track_caller]
fn assert_counts(script: &Script, expected: &[(&str, u32)]) {
    let findings = script.analyse(&Options::default()).findings;
    let names = script.describe(&findings);
    let found: Vec<_> = names.iter().map(String::as_str).zip(findings.iter().map(|it| it.count as u32)).collect();
    assert_eq!(found, expected);
}

#[test]
fn a_look_back_chain_orders_its_first_link_before_its_last() {
    let mut script = Script::new(WORKGROUPS, 1).with_tickets();
    for workgroup in workgroups() {
        let who = (workgroup, 0);
        if workgroup > 0 {
            script.access(who, "poll", poll(slot(workgroup - 1) + 4)).access(who, "r", read(slot(workgroup / 2)));
        }
        script.access(who, "w", write(slot(workgroup), 1)).access(who, "raise", write(slot(workgroup) + 4, 1));
    }
    script.access(A, "late", write(slot(0), 2));
    assert_counts(&script, &[("late/r", 1)]);
}

#[test]
fn all_may_read_a_total_once_all_have_arrived() {
    let mut script = Script::new(WORKGROUPS, 1).with_tickets();
    for workgroup in workgroups() {
        script.access((workgroup, 0), "sum", add(slot(0))).access((workgroup, 0), "arrive", add(COUNTER));
    }
    for workgroup in workgroups() {
        script.access((workgroup, 0), "poll", poll(COUNTER)).access((workgroup, 0), "r", read(slot(0)));
    }
    assert_counts(&script, &[]);
}

#[test]
fn a_lock_orders_every_workgroups_update() {
    let mut script = Script::new(WORKGROUPS, 1).with_tickets();
    for workgroup in workgroups() {
        let who = (workgroup, 0);
        script.access(who, "lock", fetch_add(COUNTER)).access(who, "r", read(slot(0)));
        script.access(who, "w", write(slot(0), workgroup as u32)).access(who, "unlock", add(COUNTER));
    }
    assert_counts(&script, &[]);
}

#[test]
fn every_workgroup_may_race_on_one_word() {
    for has_tickets in [false, true] {
        let mut script = Script::new(WORKGROUPS, 1);
        script.table.has_tickets = has_tickets;
        for workgroup in workgroups() {
            let who = (workgroup, 0);
            script.access(who, "same", write(slot(0), 1)).access(who, "own", write(slot(1), workgroup as u32));
            script.access(who, "arrive", if has_tickets { fetch_add(slot(2 + workgroup)) } else { add(COUNTER) });
        }
        assert_counts(&script, &[("same/same warning", WORKGROUPS - 1), ("own/own", WORKGROUPS - 1)]);
    }
}

#[test]
fn an_access_that_straddles_two_passes_counts_once() {
    let mut script = Script::new(200, 1);
    for workgroup in 0..200 {
        // Each is two bytes before the end of a line.
        let address = |slot: u64| GLOBAL + 62 + 64 * (slot as u32 % 200);
        script.access((workgroup, 0), "w", write(address(workgroup), 1));
        script.access((workgroup, 0), "r", read(address(workgroup + 17)));
    }
    let whole = script.gives(&["w/r"]);
    assert_eq!(whole[0].count, 200);
    for bytes in [0, 4000, 40_000] {
        assert_eq!(script.analyse(&Options { global_bytes: Some(bytes), ..Options::default() }).findings, whole);
    }
}

#[test]
fn a_long_epoch_is_checked_from_end_to_end() {
    let mut script = Script::new(1, 2);
    script.access(A, "w", write(0, 1));
    for _ in 0..10_000 {
        script.access(A, "own", write(4, 1)).access(B, "other", read(8));
    }
    script.gives(&[]);
    script.access(B, "r", read(0)).gives(&["w/r"]);
}

#[test]
fn a_wave_that_never_waits_keeps_everything_in_flight() {
    let mut script = Script::new(1, 2);
    let unwaited = |address| write(address, 1).completing(Completion::With(Counter::Lds));
    script.access(A, "first", unwaited(0));
    for _ in 0..30_000 {
        script.access(A, "later", unwaited(4)).barrier(0);
    }
    script.access(B, "r", read(0));
    assert_counts(&script, &[("first/r wait", 1)]);
}
