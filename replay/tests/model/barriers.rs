//! The check `barriers` against a plain version, which looks at one thread at a time.

use std::collections::BTreeMap;

use consan_replay::{Check, Finding, Options, Severity};
use consan_trace::synthetic::{self, add_run, add_site};
use consan_trace::table::{
    Context, ContextId, Frame, KernelTable, Operation, PointId, Run, RunId, Site, SiteId, SiteKind, Step,
};
use consan_trace::{Dispatch, Trace, Wave};
use fastrand::Rng;

use crate::one_check::{assert_parts_make_the_whole, findings, recording_for};
use crate::properties::seeds;

/// A site, and the calls that lead to it, innermost first.
type Barrier = (SiteId, Vec<PointId>);
/// By sorted barriers: the severity and the count.
type Verdicts = BTreeMap<Vec<Barrier>, (Severity, u64)>;

fn arrivals(table: &KernelTable, wave: &Wave) -> Vec<(Barrier, u64)> {
    let (mut records, mut arrivals) = (wave.records(), Vec::new());
    while let Some(record) = records.next_record() {
        let (mut context, mut calls) = (record.run().context, Vec::new());
        while let Some(Context { caller, call, .. }) = context.map(|context| &table.contexts[context.index()]) {
            calls.extend(*call);
            context = *caller;
        }
        for step in &record.run().steps {
            match *step {
                Step::Barrier(site) | Step::BarrierSignal(site) => {
                    arrivals.push(((site, calls.clone()), record.exec()))
                }
                Step::Unchecked(_) => return arrivals,
                _ => {}
            }
        }
    }
    arrivals
}

fn severity(table: &KernelTable, barriers: &[Barrier]) -> Severity {
    let sites = barriers.iter().flat_map(|(site, calls)| {
        calls.iter().map(|call| &table.points[call.index()]).chain([&table.sites[site.index()]])
    });
    let is_promised = sites.flat_map(|site| &site.frames).any(|frame| frame.function.starts_with("__syncthreads"));
    if is_promised { Severity::Error } else { Severity::Warning }
}

fn reference(dispatch: &Dispatch, verdicts: &mut Verdicts) {
    for workgroup in dispatch.workgroups() {
        let waves = Vec::from_iter(workgroup.waves.iter().map(|wave| arrivals(dispatch.table(), wave)));
        let threads = || (0..waves.len()).flat_map(|wave| (0..64).map(move |lane| (wave, lane)));
        let barrier_of = |(wave, lane): (usize, usize), meeting: usize| {
            waves[wave].get(meeting).filter(|(_, exec)| exec >> lane & 1 == 1).map(|(barrier, _)| barrier.clone())
        };
        // The meetings that any thread came to: each one's number, its first thread's barrier, and whether it was faulty.
        let mut past: Vec<(usize, Barrier, bool)> = Vec::new();
        let mut reported = None;
        for meeting in 0..waves.iter().map(Vec::len).max().unwrap_or(0) {
            let mut present = Vec::from_iter(threads().filter_map(|thread| barrier_of(thread, meeting)));
            let Some(first) = present.first().cloned() else { continue };
            present.sort();
            present.dedup();
            let comebacks = threads().filter(|&thread| barrier_of(thread, meeting).is_some()).filter_map(|thread| {
                let missed = past.iter().rev().take_while(|(meeting, ..)| barrier_of(thread, *meeting).is_none());
                missed.clone().last().filter(|_| missed.clone().all(|(.., is_faulty)| !is_faulty))
            });
            if let (1, Some((_, missed, _))) = (present.len(), comebacks.min()) {
                present.push(missed.clone());
                present.sort();
            }
            past.push((meeting, first, present.len() > 1));
            let severity = severity(dispatch.table(), &present);
            if present.len() > 1 && reported.is_none_or(|reported| severity < reported) {
                reported = Some(severity);
                verdicts.entry(present).or_insert((severity, 0)).1 += 1;
            } else if present.len() == 1 && waves.iter().all(|wave| wave.len() == waves[0].len()) {
                reported = None;
            }
        }
    }
}

/// Each list of runs makes one barrier: whole or split, inlined or called, from `__syncthreads` or bare.
fn kernel(random: &mut Rng) -> (KernelTable, Vec<Vec<RunId>>) {
    let mut table = synthetic::table("generated", if random.bool() { 32 } else { 64 });
    let frames = |random: &mut Rng| {
        let function = if random.u8(..4) == 0 { "__syncthreads()" } else { "helper()" }.into();
        vec![Frame { function, ..Frame::default() }]
    };
    table.contexts.push(Context::default());
    let mut barriers = Vec::new();
    for _ in 0..random.usize(1..4) {
        let site = add_site(&mut table, SiteKind::Barrier, "s_barrier");
        table.sites[site.index()].frames = frames(random);
        let is_split = random.bool();
        let wait = is_split.then(|| add_run(&mut table, 0, 0, vec![Step::BarrierWait(site)]));
        let steps = vec![if is_split { Step::BarrierSignal(site) } else { Step::Barrier(site) }];
        barriers.push(Vec::from_iter([add_run(&mut table, 0, 0, steps.clone())].into_iter().chain(wait)));
        for _ in 0..random.usize(..3) {
            let call = Some(PointId(table.points.len() as u32));
            table.points.push(Site {
                kind: SiteKind::Point,
                offset: 0,
                instruction: String::new(),
                frames: frames(random),
            });
            let count = table.contexts.len() as u32;
            table.contexts.push(Context { caller: Some(ContextId(random.u32(..count))), call, copies: Vec::new() });
            table.runs.push(Run { steps: steps.clone(), context: Some(ContextId(count)), ..Run::default() });
            barriers.push(Vec::from_iter([RunId(table.runs.len() as u32 - 1)].into_iter().chain(wait)));
        }
    }
    (table, barriers)
}

/// All waves follow one plan, but for slips. Some lanes and waves return early, and some records are cut.
fn generate(seed: u64, workgroups: u32) -> Trace {
    let random = &mut Rng::with_seed(seed);
    let (mut table, barriers) = kernel(random);
    let access = synthetic::add_lds_access(&mut table, Operation::Read);
    let opaque = add_site(&mut table, SiteKind::Opaque, "s_swappc_b64");
    let unchecked = add_run(&mut table, 0, 0, vec![Step::Unchecked(opaque)]);
    let (waves, rarity) = (random.usize(1..5), [10, 40, 200][random.usize(..3)]);
    let launch = synthetic::launch(workgroups, waves as u32 * u32::from(table.wave_size));
    let mut builder = recording_for(Check::Barriers);
    let kernel = builder.kernel(table);
    let mut dispatch = builder.dispatch(&kernel, launch);
    let plan = Vec::from_iter((0..random.usize(..12)).map(|_| random.usize(..barriers.len())));
    let mut order = Vec::from_iter(0..u64::from(workgroups));
    random.shuffle(&mut order);
    for workgroup in order {
        // Workgroups repeat, as real ones do.
        let random = &mut Rng::with_seed(seed << 8 | random.u64(..20));
        for who in (0..waves).map(|wave| (workgroup, wave)) {
            let mut alive = u64::MAX;
            for &planned in &plan {
                let (mut barrier, mut lanes) = (planned, alive);
                match random.u32(..2 * rarity) {
                    0 => continue,
                    1 => barrier = random.usize(..barriers.len()),
                    2 => lanes &= random.u64(..),
                    3 => lanes = 0,
                    4 => dispatch.record(who, barriers[barrier][0], alive & random.u64(..), &[], &[]),
                    5 | 6 => alive &= random.u64(..),
                    7 => break,
                    8 if random.bool() => dispatch.record(who, unchecked, 0, &[], &[]),
                    _ => dispatch.record(who, access, random.u64(..) & 1, &[], &[]),
                }
                barriers[barrier].iter().for_each(|&run| dispatch.record(who, run, lanes, &[], &[]));
            }
            if random.u32(..2 * rarity) > 0 {
                dispatch.end_wave(who);
            }
        }
    }
    dispatch.end();
    builder.into_trace()
}

fn verdict(finding: &Finding) -> (Vec<Barrier>, (Severity, u64)) {
    let mut barriers = Vec::from_iter(finding.accesses.iter().map(|access| (access.site, access.calls.clone())));
    barriers.sort();
    (barriers, (finding.severity, finding.count))
}

#[test]
fn barriers_equals_the_reference() {
    let (mut kinds, mut clean) = (BTreeMap::<_, u32>::new(), 0);
    for seed in seeds(1000) {
        let (trace, mut expected) = (generate(seed, 3), Verdicts::new());
        trace.dispatches().for_each(|dispatch| reference(&dispatch, &mut expected));
        let findings = findings(&[trace], &Options::default());
        assert_eq!(Verdicts::from_iter(findings.iter().map(verdict)), expected, "seed {seed}");
        for Finding { severity, accesses, .. } in &findings {
            let is_comeback = accesses[0].barriers_passed < accesses[1].barriers_passed;
            *kinds.entry((*severity, is_comeback)).or_default() += 1;
        }
        clean += usize::from(findings.is_empty());
    }
    assert!(clean > 100 && kinds.len() == 4 && kinds.values().all(|&count| count > 20), "{clean} clean, and {kinds:?}");
}

#[test]
fn threads_and_shards_change_nothing() {
    let found = seeds(6).map(|seed| assert_parts_make_the_whole(&[0, 1].map(|_| generate(seed, 300))));
    assert!(found.sum::<usize>() > 5);
}
