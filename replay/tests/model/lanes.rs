//! The check `lanes` against a plain version, which compares every two accesses to a byte. These traces have no source.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use consan_replay::{Cause, Check, Memory, Options, Severity};
use consan_trace::Dispatch;
use consan_trace::table::{Operation, Origin, SiteId};

use crate::generate::Scenario;
use crate::one_check::{assert_parts_make_the_whole, findings, recording_for};
use crate::properties::seeds;
use crate::reference::events::{Event, Instruction, events};
use crate::reference::pair;

/// What an instruction does to one byte.
struct Touch {
    site: SiteId,
    lanes: BTreeSet<usize>,
    writes: bool,
    is_atomic: bool,
}

fn touches(instruction: &Instruction) -> BTreeMap<u64, Touch> {
    let mut touches = BTreeMap::new();
    for byte in instruction.bytes.iter().filter(|byte| byte.memory == Memory::Lds && byte.is_checked && !byte.polls) {
        let intent = &instruction.intents[byte.lane.0];
        let is_atomic = matches!(byte.operation, Operation::Atomic { .. }) || intent.is_atomic || intent.is_first_guess;
        let touch = Touch { site: instruction.site, lanes: BTreeSet::new(), writes: byte.writes, is_atomic };
        touches.entry(byte.address).or_insert(touch).lanes.insert(byte.lane.1);
    }
    touches
}

fn needs_lockstep(earlier: &Touch, later: &Touch, lane: usize) -> bool {
    let conflicts = (earlier.writes || later.writes) && !(earlier.is_atomic && later.is_atomic);
    let has_stored_too = earlier.writes && !earlier.is_atomic && !later.is_atomic && earlier.lanes.contains(&lane);
    conflicts && !has_stored_too && earlier.lanes.iter().any(|&other| other != lane)
}

fn reference(dispatch: &Dispatch, counts: &mut BTreeMap<[SiteId; 2], u64>) {
    for wave in dispatch.workgroups().flat_map(|workgroup| workgroup.waves) {
        let mut histories: HashMap<u64, Vec<Touch>> = HashMap::new();
        let mut can_order = false;
        for event in events(dispatch, &wave, None) {
            match event {
                Event::Signal | Event::GridArrival { .. } => histories.clear(),
                Event::Acquire { .. } if can_order => histories.clear(),
                Event::Instruction(instruction) => {
                    can_order = instruction.exec != 0 && instruction.intents[0].origin == Origin::Program;
                    let mut faults = BTreeSet::new();
                    for (byte, later) in touches(&instruction) {
                        let history = histories.entry(byte).or_default();
                        for earlier in history.iter() {
                            let lanes = later.lanes.iter().filter(|&&lane| needs_lockstep(earlier, &later, lane));
                            faults.extend(lanes.map(|&lane| (earlier.site, lane)));
                        }
                        history.retain(|_| !later.writes || later.is_atomic);
                        history.push(later);
                    }
                    for (site, _) in faults {
                        *counts.entry([site.min(instruction.site), site.max(instruction.site)]).or_default() += 1;
                    }
                }
                _ => {}
            }
        }
    }
}

#[test]
fn lanes_equals_the_reference() {
    let (mut found, mut clean) = (0, 0);
    for seed in seeds(600) {
        let scenario = Scenario::new(seed, 3);
        let trace =
            if seed % 4 == 0 { scenario.with_losses(seed) } else { scenario }.write(recording_for(Check::Lanes));
        let mut expected = BTreeMap::new();
        trace.dispatches().for_each(|dispatch| reference(&dispatch, &mut expected));
        let findings = findings(&[trace], &Options::default());
        assert_eq!(BTreeMap::from_iter(findings.iter().map(|it| (pair(it), it.count))), expected, "seed {seed}");
        for finding in &findings {
            let [one, other] = &finding.accesses[..] else { panic!("seed {seed}: {finding:?}") };
            assert_eq!((finding.severity, finding.cause), (Severity::Warning, Cause::MissingWaveFence));
            assert!(
                (one.workgroup, one.wave) == (other.workgroup, other.wave) && one.lane != other.lane,
                "seed {seed}"
            );
            assert!(!finding.overlap.is_empty(), "seed {seed}");
        }
        (found, clean) = (found + findings.len(), clean + usize::from(findings.is_empty()));
    }
    assert!(found > 200 && clean > 50, "{found} findings, and {clean} clean traces");
}

#[test]
fn threads_and_shards_change_nothing() {
    let trace = |seed| Scenario::new(seed, 200).write(recording_for(Check::Lanes));
    let found = seeds(4).map(|seed| assert_parts_make_the_whole(&[trace(seed), trace(seed)]));
    assert!(found.sum::<usize>() > 0);
}
