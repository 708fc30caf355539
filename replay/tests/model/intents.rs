//! The rules that go by what the program means, each on the smallest runs that show it.

use consan_replay::FenceSide;
use consan_trace::table::{
    AtomicCounter, CounterId, CounterKind, Fence, Guard, Lanes, Origin, PointId, Route, RouteId, RoutedWord, Site,
    SiteKind, Spread, Step, Stores, Use,
};

use crate::script::{A, B, GLOBAL, Op, Script, Who, add, fetch_add, poll, read, write};

const FLAG: u32 = 64;
const OTHER: Who = (1, 0);
const ID: CounterId = CounterId(0);

fn pair() -> Script {
    Script::new(1, 2).with_intents()
}

fn counter(address: u32, spread: Spread) -> Op {
    fetch_add(address).meaning(|intent| intent.counter = Some(AtomicCounter { id: ID, kind: CounterKind::Add, spread }))
}

fn guarded(op: Op) -> Op {
    op.meaning(|intent| intent.guards.push(Guard { counter: ID, condition: 0 }))
}

#[test]
fn a_counter_acquires_only_for_what_the_first_arrival_skips() {
    let script = |first_passes| {
        let mut script = pair();
        script.access(A, "w", write(0, 1)).access(A, "count", counter(FLAG, Spread::Lane));
        if first_passes {
            script.access(A, "guarded", guarded(read(8)));
        }
        script.access(B, "count", counter(FLAG, Spread::Lane));
        script
    };
    script(false).access(B, "r", read(0)).gives(&["w/r"]);
    script(false).access(B, "guarded", guarded(read(8))).access(B, "r", read(0)).gives(&[]);
    script(true).access(B, "guarded", guarded(read(8))).access(B, "r", read(0)).gives(&["w/r"]);
}

#[test]
fn a_counter_always_acquires_what_others_published() {
    let mut script = pair();
    script.access(A, "w", write(0, 1)).access(A, "publish", add(FLAG));
    script.access(B, "count", counter(FLAG, Spread::Lane)).access(B, "r", read(0)).gives(&[]);
}

#[test]
fn another_wave_may_act_on_a_counter() {
    for (spread, expected) in [(Spread::Workgroup, &[][..]), (Spread::Wave, &["w/r"])] {
        let mut script = Script::new(2, 2).with_tickets();
        script.access(A, "w", write(GLOBAL, 1)).access(A, "count", counter(GLOBAL + FLAG, spread)).barrier(0);
        script.access(OTHER, "count", counter(GLOBAL + FLAG, spread)).barrier(1);
        script.access((1, 1), "r", guarded(read(GLOBAL))).gives(expected);
    }
}

#[test]
fn the_heap_orders_global_memory_only() {
    let mut script = pair();
    let heap = fetch_add(GLOBAL + FLAG).meaning(|intent| intent.origin = Origin::Heap);
    script.access(A, "lds", write(0, 1)).access(A, "global", write(GLOBAL, 1)).access(A, "free", heap.clone());
    script.access(B, "malloc", heap).access(B, "r", read(0)).access(B, "g", read(GLOBAL)).gives(&["lds/r"]);
}

#[test]
fn the_store_that_initialises_a_flag_needs_its_barrier() {
    let mut script = pair();
    script.access(A, "clear", write(FLAG, 0)).access(A, "raise", write(FLAG, 1));
    script.access(B, "poll", poll(FLAG)).gives(&["clear/poll"]);

    let mut script = pair();
    script.access(B, "clear", write(FLAG, 0)).barrier(0);
    script.access(A, "raise", write(FLAG, 1)).access(B, "poll", poll(FLAG)).gives(&[]);
    script.access(B, "add", add(FLAG).meaning(|intent| intent.accumulates = true)).gives(&[]);
    script.access(A, "late", write(FLAG, 0)).gives(&["add/late"]);
}

#[test]
fn a_read_counts_in_the_bytes_and_lanes_that_are_used() {
    let widened = read(2).meaning(|intent| intent.unused_bytes = 0b1100);
    pair().access(A, "w", write(4, 1)).access(B, "r", widened.clone()).gives(&[]);
    pair().access(A, "w", write(0, 1)).access(B, "r", widened).gives(&["w/r"]);

    let route = Route { id: RouteId(0), is_carried: false };
    let hoisted =
        read(8).and_lane(0, 0).meaning(|intent| intent.routes.push(RoutedWord { word: 0, other_bytes: 0, route }));
    // A step's record has only lane 0 active.
    for (is_inverted, expected) in [(false, &[][..]), (true, &["w/r"])] {
        let mut script = pair();
        script.table.points.push(Site { kind: SiteKind::Point, offset: 0, instruction: "use".into(), frames: vec![] });
        let used = Use { point: PointId(0), from: vec![route.id], to: None, lanes: vec![Lanes::Exec { is_inverted }] };
        script.access(A, "w", write(0, 1)).access(B, "r", hoisted.clone());
        for finding in script.step(B, "use", SiteKind::Opaque, |_| Step::Use(used)).gives(expected) {
            assert_eq!(finding.accesses[1].used_at, Some(PointId(0)));
        }
    }
}

#[test]
fn lanes_lose_updates_and_round_reductions() {
    let store = |stores, values: [f32; 3]| {
        let [a, b, c] = values.map(f32::to_bits);
        write(0, a).and_lane(0, b).and_lane(0, c).meaning(|intent| intent.stores = stores)
    };
    pair().access(A, "w", store(Stores::Update, [1.0; 3])).gives(&["w/w lost"]);
    pair().access(A, "w", store(Stores::Update, [1.0, 1.0, 2.0])).gives(&["w/w lanes"]);
    let reduction = |stages| Stores::Reduction { float_bytes: 4, stages };
    pair().access(A, "w", store(reduction(1), [1.0, 1.0001, 1.0])).gives(&["w/w warning"]);
    pair().access(A, "w", store(reduction(1), [1.0, 2.0, 1.0])).gives(&["w/w lanes"]);
    pair().access(A, "w", store(reduction(2), [1e-9, -1e-9, 0.0])).gives(&["w/w warning"]);
    for (last, expected) in [(-1e-9_f32, "w/w warning"), (5.0, "w/w lanes")] {
        pair().access(A, "w", store(reduction(1), [1e-9, -1e-9, 1e-9]).and_lane(0, last.to_bits())).gives(&[expected]);
    }
}

/// A write, these fences, a flag, those fences, and another workgroup's read.
fn hand_over(has_write_back_cache: bool, store: Op, release: &[Fence], acquire: &[Fence], load: Op) -> Script {
    let mut script = Script::new(2, 1).with_intents();
    script.table.has_write_back_cache = has_write_back_cache;
    script.access(A, "w", store);
    release.iter().for_each(|&fence| _ = script.fence(A, fence));
    script.access(A, "raise", add(GLOBAL + FLAG)).access(OTHER, "poll", poll(GLOBAL + FLAG));
    acquire.iter().for_each(|&fence| _ = script.fence(OTHER, fence));
    script.access(OTHER, "r", load);
    script
}

#[test]
fn data_between_workgroups_needs_a_fence_on_each_side() {
    use Fence::{FinishEarlierWrites, FinishWrites, Invalidate, WriteBack};

    let lacks = |has_write_back_cache, release: &[Fence], acquire: &[Fence], side: Option<FenceSide>| {
        let script = hand_over(has_write_back_cache, write(GLOBAL, 1), release, acquire, read(GLOBAL));
        let findings = script.gives(if side.is_some() { &["w/r fence"] } else { &[] });
        assert_eq!(findings.first().map(|finding| finding.missing_fence.unwrap().side), side);
    };
    lacks(true, &[WriteBack], &[Invalidate], None);
    lacks(true, &[FinishWrites], &[Invalidate], Some(FenceSide::Writer));
    lacks(true, &[WriteBack, Invalidate], &[WriteBack], Some(FenceSide::Reader));
    lacks(true, &[], &[], Some(FenceSide::Both));
    lacks(false, &[FinishWrites], &[Invalidate], None);
    lacks(false, &[FinishEarlierWrites], &[Invalidate], Some(FenceSide::Writer));

    let uncached = |op: Op| op.meaning(|intent| intent.bypasses_cache = true);
    hand_over(true, uncached(write(GLOBAL, 1)), &[FinishWrites], &[], uncached(read(GLOBAL))).gives(&[]);
    hand_over(true, uncached(write(GLOBAL, 1)), &[], &[], uncached(read(GLOBAL))).gives(&["w/r warning"]);
    hand_over(true, add(GLOBAL), &[], &[], uncached(read(GLOBAL))).gives(&["w/r fence"]);

    let mut old = hand_over(true, write(GLOBAL, 1), &[], &[], read(GLOBAL));
    old.table.has_intents = false;
    old.gives(&[]);
}

#[test]
fn one_wave_may_fence_for_its_workgroup() {
    let script = |has_barrier| {
        let mut script = Script::new(2, 2).with_intents();
        script.table.has_write_back_cache = true;
        script.access(B, "w", write(GLOBAL, 1)).barrier(0).fence(A, Fence::WriteBack);
        script.access(A, "raise", add(GLOBAL + FLAG)).access(OTHER, "poll", poll(GLOBAL + FLAG));
        if has_barrier {
            script.fence(OTHER, Fence::Invalidate).barrier(1);
        } else {
            script.barrier(1).fence(OTHER, Fence::Invalidate);
        }
        script.access((1, 1), "r", read(GLOBAL));
        script
    };
    script(true).gives(&[]);
    script(false).gives(&["w/r fence"]);
}
