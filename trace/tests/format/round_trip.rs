use std::collections::BTreeMap;

use consan_trace::synthetic::{self, TraceBuilder, lanes};
use consan_trace::table::{Operation, RunId};
use consan_trace::{Launch, Stored, Trace, active_lanes};

use crate::{is_damaged, only_dispatch};

/// A record's run, and each active lane's number, address and value.
pub type Event = (RunId, Vec<(usize, u64, Stored)>);
/// By dispatch, workgroup and wave: the events, and whether the wave ended.
pub type Contents = BTreeMap<(u64, u64, usize), (Vec<Event>, bool)>;

/// Two dispatches whose waves take turns at random, and what they must read as.
pub fn random_trace(seed: u64, wave_size: u8, records: usize, flush_one_in: u32) -> (Vec<u8>, Contents) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut table = synthetic::table("random", wave_size);
    let read = synthetic::add_lds_access(&mut table, Operation::Read);
    let write = synthetic::add_lds_access(&mut table, Operation::Write);
    let barrier = synthetic::add_barrier(&mut table);
    let mut builder = TraceBuilder::default();
    let kernel = builder.kernel(table);
    let launch = synthetic::launch(3, 2 * u32::from(wave_size));
    let mut dispatches = [0, 1].map(|index| builder.dispatch(&kernel, Launch { index, ..launch.clone() }));
    let mut contents: Contents = (0..12).map(|at| ((at / 6, at / 2 % 3, at as usize % 2), (vec![], true))).collect();
    for _ in 0..records {
        let (dispatch, workgroup, wave) = (rng.u64(..2), rng.u64(..3), rng.usize(..2));
        let run = [read, write, barrier][rng.usize(..3)];
        let exec = [!0, rng.u64(..) | 1 << 63][rng.usize(..2)] >> (64 - wave_size);
        let (base, spread) = (rng.u32(..1000), [1, 9000][rng.usize(..2)]);
        let vectors = [lanes(|lane| 4 * (base + lane + rng.u32(..spread))), lanes(|_| rng.u32(..))];
        dispatches[dispatch as usize].record((workgroup, wave), run, exec, &[], &vectors);
        let lane = |lane: usize| {
            let value = Stored::Bytes(u128::from(vectors[1][lane]).to_le_bytes());
            (lane, vectors[0][lane].into(), if run == write { value } else { Stored::Unknown })
        };
        let accesses = active_lanes(if run == barrier { 0 } else { exec }).map(lane).collect();
        contents.get_mut(&(dispatch, workgroup, wave)).unwrap().0.push((run, accesses));
        if rng.u32(..flush_one_in) == 0 {
            dispatches[dispatch as usize].flush();
        }
    }
    for &(dispatch, workgroup, wave) in contents.keys() {
        dispatches[dispatch as usize].end_wave((workgroup, wave));
    }
    dispatches.into_iter().for_each(|dispatch| dispatch.end());
    (builder.into_bytes("{}"), contents)
}

pub fn read_all(trace: &Trace) -> Contents {
    let mut contents = Contents::new();
    for dispatch in trace.dispatches() {
        for workgroup in dispatch.workgroups() {
            for (index, wave) in workgroup.waves.iter().enumerate() {
                let events = wave.records().map(|kept| {
                    let record = kept.get();
                    let accesses = record.run().accesses().flat_map(|access| {
                        let (resolved, stored) = (record.resolve(access), record.stored(access));
                        active_lanes(resolved.lds).map(move |lane| (lane, resolved.addresses[lane], stored[lane]))
                    });
                    (record.run_id(), accesses.collect())
                });
                let name = (dispatch.launch.index, workgroup.index, index);
                assert!(contents.insert(name, (events.collect(), wave.has_ended())).is_none());
            }
        }
    }
    contents
}

#[test]
fn interleaved_waves_read_back_in_order() {
    for (wave_size, records, flush_one_in) in [(32, 500, 20), (64, 500, 3), (64, 12_000, u32::MAX)] {
        let (bytes, expected) = random_trace(1, wave_size, records, flush_one_in);
        let trace = Trace::from_bytes(bytes).unwrap();
        assert!(read_all(&trace) == expected);
        assert!(trace.dispatches().all(|dispatch| dispatch.is_complete()));
        assert!(!is_damaged(&trace) && trace.damage_in_records().is_none());
    }
}

/// One wave a workgroup, each with one write.
fn writes(launch: Launch, workgroups: &[(u64, [Vec<u32>; 2])]) -> Trace {
    let mut table = synthetic::table("writes", 64);
    let write = synthetic::add_lds_access(&mut table, Operation::Write);
    let mut builder = TraceBuilder::default();
    let kernel = builder.kernel(table);
    let mut dispatch = builder.dispatch(&kernel, launch);
    for (workgroup, vectors) in workgroups {
        dispatch.record((*workgroup, 0), write, !0, &[], vectors);
        dispatch.end_wave((*workgroup, 0));
    }
    dispatch.end();
    builder.into_trace()
}

#[test]
fn keys_follow_addresses_and_ignore_values() {
    let workgroup = |index, stride, value| (index, [lanes(|lane| stride * lane), lanes(|lane| value ^ lane)]);
    let trace = writes(synthetic::launch(3, 64), &[workgroup(0, 4, 1), workgroup(1, 4, 2), workgroup(2, 8, 1)]);
    let dispatch = only_dispatch(&trace);
    let keys = dispatch.workgroups().map(|workgroup| {
        let mut key = Vec::new();
        assert!(!workgroup.key(&mut key, 1) && workgroup.key(&mut key, 100));
        (key, workgroup.waves[0].records().next_record().unwrap().key().to_vec())
    });
    let keys: Vec<_> = keys.collect();
    assert!(keys[0] == keys[1] && keys[0].0 != keys[2].0 && keys[0].1 != keys[2].1);
}

#[test]
fn a_dispatch_is_complete_only_with_every_selected_wave() {
    let is_complete = |threads, selected: Option<&str>, recorded: &[u64]| {
        let selected_workgroups = selected.map(|ranges| ranges.parse().unwrap());
        let launch = Launch { selected_workgroups, ..synthetic::launch(3, threads) };
        let workgroups: Vec<_> = recorded.iter().map(|&index| (index, [vec![], vec![]])).collect();
        only_dispatch(&writes(launch, &workgroups)).is_complete()
    };
    assert!(is_complete(64, None, &[2, 0, 1]));
    assert!(is_complete(64, Some("1-"), &[1, 2]));
    assert!(!is_complete(64, None, &[0, 1]));
    assert!(!is_complete(65, None, &[0, 1, 2]));
}

#[test]
fn a_missing_wave_is_empty_and_has_not_ended() {
    let trace = writes(synthetic::launch(1, 128), &[(0, [vec![], vec![]])]);
    let workgroup = only_dispatch(&trace).workgroups().next().unwrap();
    let waves: Vec<_> = workgroup.waves.iter().map(|wave| (wave.records().count(), wave.has_ended())).collect();
    assert_eq!(waves, [(1, true), (0, false)]);
}
