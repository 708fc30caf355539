//! Each rule on the smallest runs that show it. These hold the reference checker to the rules as well.

use consan_replay::{Kind, Memory, MissingWait, Options};
use consan_trace::table::{Completion, Counter, SiteKind, Step};

use crate::script::{A, B, GLOBAL, Script, Who, add, compare_swap, direct_load, fetch_add, poll, read, write};

const COUNTED: Completion = Completion::With(Counter::Lds);
const FLAG: u32 = 64;
const OTHER: Who = (1, 0);

fn pair() -> Script {
    Script::new(1, 2)
}

#[test]
fn a_finding_says_who_touched_what() {
    let mut script = Script::new(3, 2);
    script.barrier(2).access((2, 0), "r", read(100).and_lane(10, 0)).access((2, 1), "w", write(8, 1)).barrier(2);
    let finding = script.gives(&["w/r"]).remove(0);
    assert_eq!((finding.kind, finding.memory, finding.count), (Kind::ReadWrite, Memory::Lds, 1));
    assert_eq!(finding.overlap, 10..12);
    let [writer, reader] = finding.accesses.try_into().unwrap();
    assert_eq!((writer.workgroup, writer.wave, writer.thread, writer.bytes), ([2, 0, 0], 1, [64, 0, 0], 8..12));
    assert_eq!((reader.lane, reader.barriers_passed, reader.wave_bytes), (1, 1, vec![10..14, 100..104]));
    assert_eq!([reader.barrier_before, reader.barrier_after].map(|site| script.name(site.unwrap())), ["barrier"; 2]);
    let checked = script.analyse(&Options::default()).checked;
    assert_eq!((checked.workgroups, checked.lds_accesses, checked.cut_workgroups), (3, 3, 0));
}

#[test]
fn a_wave_is_ordered_but_its_lanes_must_agree() {
    pair().access(A, "w", write(0, 1)).access(A, "r", read(0)).access(A, "x", write(0, 2)).gives(&[]);
    pair().access(A, "w", write(0, 1).and_lane(0, 1)).gives(&[]);
    pair().access(A, "w", write(0, 1).and_lane(0, 2)).gives(&["w/w lanes"]);
    pair().access(A, "w", write(GLOBAL, 1).and_lane(GLOBAL, 2)).gives(&["w/w lanes"]);
}

#[test]
fn barriers_pair_by_count() {
    let mut script = pair();
    script.access(A, "w", write(0, 1)).step(A, "here", SiteKind::Barrier, Step::Barrier);
    script.step(B, "there", SiteKind::Barrier, Step::Barrier).access(B, "r", read(0)).gives(&[]);
    script.access(A, "late", write(0, 2)).gives(&["late/r"]);
}

#[test]
fn an_ended_wave_has_arrived_with_everything_done() {
    let mut script = pair();
    script.access(B, "w", write(0, 1).completing(COUNTED));
    script.step(A, "barrier", SiteKind::Barrier, Step::Barrier).access(A, "r", read(0)).gives(&[]);
}

#[test]
fn a_split_barrier_orders_from_signal_to_wait() {
    let mut script = pair();
    script.access(A, "early", write(0, 1));
    for who in [A, B] {
        script.step(who, "signal", SiteKind::Barrier, Step::BarrierSignal);
    }
    script.access(A, "between", write(4, 1)).access(B, "hasty", read(0));
    for who in [A, B] {
        script.step(who, "wait", SiteKind::BarrierWait, Step::BarrierWait);
    }
    script.access(B, "r", read(0).and_lane(4, 0)).gives(&["early/hasty", "between/r"]);
}

/// A read, some younger operations, perhaps a wait, a barrier, and another wave's write.
fn in_flight(completion: Completion, younger: usize, wait: Option<u8>) -> Script {
    let mut script = pair();
    script.table.counter_capacity.lds = Some(15);
    script.access(A, "r", read(0).completing(completion));
    for _ in 0..younger {
        script.access(A, "elsewhere", read(128).completing(COUNTED));
    }
    if let Some(outstanding) = wait {
        script.wait(A, Counter::Lds, outstanding);
    }
    script.barrier(0).access(B, "w", write(0, 1));
    script
}

#[test]
fn a_barrier_orders_only_what_has_completed() {
    in_flight(COUNTED, 2, Some(2)).gives(&[]);
    in_flight(COUNTED, 15, None).gives(&[]);
    in_flight(COUNTED, 14, None).gives(&["w/r wait"]);
    in_flight(Completion::AtLdsZero, 2, Some(0)).gives(&[]);
    for (completion, outstanding) in [(COUNTED, 2), (Completion::AtLdsZero, 0)] {
        let script = in_flight(completion, 2, Some(3));
        let wait = script.gives(&["w/r wait"])[0].missing_wait.unwrap();
        assert_eq!(wait, MissingWait { access: 1, counter: Counter::Lds, outstanding, before: wait.before });
        assert_eq!(script.name(wait.before), "barrier");
    }
}

#[test]
fn a_direct_load_in_flight_races_with_its_own_wave() {
    let loads = || {
        let mut script = pair();
        script.access(A, "first", direct_load(0, GLOBAL)).access(A, "second", direct_load(4, GLOBAL));
        script
    };
    loads().wait(A, Counter::VectorMemory, 1).access(A, "r", read(0).and_lane(4, 0)).gives(&["second/r wait"]);
    let mut script = loads();
    let wait = script.access(A, "r", read(0)).gives(&["first/r wait"])[0].missing_wait.unwrap();
    assert_eq!((wait.counter, wait.outstanding, script.name(wait.before)), (Counter::VectorMemory, 1, "r"));
}

#[test]
fn an_atomic_releases_all_but_direct_loads_in_flight() {
    let mut script = pair().with_tickets();
    script.access(A, "w", write(0, 1).completing(COUNTED)).access(A, "load", direct_load(4, GLOBAL));
    script.access(A, "release", add(FLAG)).access(B, "acquire", fetch_add(FLAG));
    let wait = script.access(B, "r", read(0).and_lane(4, 0)).gives(&["load/r wait"])[0].missing_wait.unwrap();
    assert_eq!((wait.outstanding, script.name(wait.before)), (0, "release"));
}

#[test]
fn only_a_later_returning_atomic_on_the_same_address_acquires() {
    let hand_over = |release, acquire| {
        let mut script = pair().with_tickets();
        script.access(A, "w", write(0, 1)).access(A, "release", release).access(B, "acquire", acquire);
        script.access(B, "r", read(0));
        script
    };
    hand_over(add(FLAG), fetch_add(FLAG)).gives(&[]);
    hand_over(write(FLAG, 1), poll(FLAG)).gives(&[]);
    hand_over(add(FLAG), add(FLAG)).gives(&["w/r"]);
    hand_over(add(FLAG), fetch_add(FLAG + 4)).gives(&["w/r"]);
    hand_over(write(FLAG, 1), fetch_add(FLAG)).gives(&["w/r", "release/acquire"]);

    let mut script = pair().with_tickets();
    script.access(B, "acquire", fetch_add(FLAG)).access(A, "w", write(0, 1)).access(A, "release", add(FLAG));
    script.access(B, "r", read(0)).gives(&["w/r"]);
}

#[test]
fn an_atomic_is_checked_before_it_acquires() {
    let mut script = pair().with_tickets();
    script.access(A, "clear", write(FLAG, 0)).access(A, "add", fetch_add(FLAG)).access(B, "add", fetch_add(FLAG));
    script.gives(&["clear/add"]);
}

#[test]
fn another_workgroup_can_relay_an_edge_when_only_lds_is_checked() {
    let mut script = Script::new(2, 2).with_tickets();
    script.table.checks_global = false;
    script.access(A, "w", write(0, 1)).access(A, "raise", write(GLOBAL, 1)).access(OTHER, "poll", poll(GLOBAL));
    script.access(OTHER, "raise", write(GLOBAL + 4, 1)).access(B, "poll", poll(GLOBAL + 4));
    script.access(B, "r", read(0)).gives(&[]);
    script.access(A, "late", write(0, 2)).gives(&["late/r"]);
}

#[test]
fn a_load_is_atomic_just_before_a_compare_and_swap() {
    let script = || {
        let mut script = pair().with_tickets();
        script.access(B, "swap", compare_swap(0)).access(A, "load", read(0));
        script
    };
    script().access(A, "swap", compare_swap(0)).gives(&[]);
    script().gives(&["swap/load"]);
    script().barrier(0).access(A, "swap", compare_swap(0)).gives(&["swap/load"]);
}

#[test]
fn the_grids_barrier_pairs_by_count_and_its_word_orders_nothing_else() {
    const WORD: u32 = GLOBAL + FLAG;
    let mut script = Script::new(2, 1).with_tickets();
    script.launch.grid_sync_word = Some(WORD.into());
    script.access(A, "w", write(GLOBAL, 1)).access(OTHER, "arrive", fetch_add(WORD));
    script.access(A, "arrive", fetch_add(WORD)).barrier(0);
    script.access(A, "next", write(GLOBAL + 4, 1)).access(A, "arrive", fetch_add(WORD));
    // This late poll sees the second round's arrival.
    script.access(OTHER, "poll", poll(WORD)).barrier(1).access(OTHER, "r", read(GLOBAL).and_lane(GLOBAL + 4, 0));
    script.gives(&["next/r"]);
}

#[test]
fn equal_values_are_a_warning() {
    pair().access(A, "w", write(0, 7)).access(B, "w", write(0, 7)).gives(&["w/w warning"]);
    pair().access(A, "w", write(0, 7)).access(B, "w", write(0, 8)).gives(&["w/w"]);
    let mut script = pair();
    for who in [A, B] {
        script.access(who, "w", write(0, 7)).access(who, "r", read(0));
    }
    script.gives(&["w/w warning", "w/r warning"]);
    pair()
        .access(A, "clear", write(0, 0))
        .barrier(0)
        .access(A, "r", read(0))
        .access(B, "w", write(0, 0))
        .gives(&["w/r"]);
    for (source, expected) in [(GLOBAL, "load/load warning"), (GLOBAL + 4, "load/load")] {
        pair().access(A, "load", direct_load(0, GLOBAL)).access(B, "load", direct_load(0, source)).gives(&[expected]);
    }
}

#[test]
fn a_race_before_a_cut_is_found() {
    let mut script = pair();
    script.barrier(0).access(A, "w", write(0, 1)).access(B, "r", read(0)).cut(A).cut(B).gives(&["w/r"]);
    assert_eq!(script.analyse(&Options::default()).checked.cut_workgroups, 1);

    let mut hung = pair().with_tickets();
    hung.access(A, "w", write(0, 1)).access(B, "r", read(0)).access(A, "spin", poll(FLAG)).access(
        B,
        "spin",
        poll(FLAG),
    );
    hung.cut(A).cut(B).gives(&["w/r"]);
}

#[test]
fn a_cut_may_hide_a_barrier_a_release_or_a_poll() {
    let mut script = pair();
    script.access(A, "w", write(0, 1)).cut(A);
    script.step(B, "barrier", SiteKind::Barrier, Step::Barrier).access(B, "r", read(0)).gives(&[]);

    let mut script = pair().with_tickets();
    script.access(A, "w", write(0, 1)).cut(A).access(B, "acquire", fetch_add(FLAG)).access(B, "r", read(0)).gives(&[]);

    let mut script = pair().with_tickets();
    script.access(A, "spin", poll(0)).access(A, "raise", write(FLAG, 1)).access(B, "raise", write(FLAG, 2));
    script.gives(&["raise/raise"]);
    script.cut(A).gives(&[]);
}

#[test]
fn nothing_is_checked_after_unchecked_code() {
    let mut script = pair();
    script.access(A, "w", write(0, 1)).step(B, "call", SiteKind::Opaque, Step::Unchecked).access(B, "r", read(0));
    script.gives(&[]);
    let unchecked = script.analyse(&Options::default()).checked.unchecked_sites;
    assert_eq!(unchecked.into_iter().map(|site| script.name(site)).collect::<Vec<_>>(), ["call"]);
}
