//! What the packer leaves out, and what it decides.

use consan_trace::Trace;
use consan_trace::synthetic::{self, APERTURES, DispatchBuilder, TraceBuilder, lanes};
use consan_trace::table::{
    Access, Address, Context, ContextId, Counter, Intent, KernelTable, Operation, Run, RunCopy, RunId, Scalar, Step,
    Vector,
};

use crate::first_wave;

const LDS: u32 = APERTURES.lds;
const PRIVATE: u32 = APERTURES.private;
const GLOBAL: u32 = 0x7f00;
const COMPARE_SWAP: Operation = Operation::Atomic { returns: true, is_compare_swap: true };
const ADD: Operation = Operation::Atomic { returns: true, is_compare_swap: false };

/// A kernel of flat accesses, one a run.
struct Program {
    table: KernelTable,
}

struct Wave {
    dispatch: DispatchBuilder,
    ticket: u32,
}

impl Program {
    fn new() -> Self {
        Self { table: synthetic::table("k", 64) }
    }

    fn add(&mut self, operation: Operation) -> RunId {
        self.add_as(operation, false)
    }

    fn add_poll(&mut self) -> RunId {
        self.add_as(Operation::Read, true)
    }

    fn add_as(&mut self, operation: Operation, is_poll: bool) -> RunId {
        let address = Address::Flat { pointer: [Vector(0), Vector(1)], offset: 0 };
        let tickets = (is_poll || matches!(operation, Operation::Atomic { .. })).then_some(Scalar(0));
        let intent = Intent { is_poll, ..Intent::default() };
        let access = Access { intent, tickets, ..synthetic::access(&mut self.table, operation, address) };
        synthetic::add_run(&mut self.table, 4, 2, vec![Step::Access(access)])
    }

    fn run(&self, execute: impl FnOnce(&mut Wave)) -> Trace {
        let mut builder = TraceBuilder::default();
        let kernel = builder.kernel(self.table.clone());
        let mut wave = Wave { dispatch: builder.dispatch(&kernel, synthetic::launch(1, 64)), ticket: 0 };
        execute(&mut wave);
        wave.dispatch.end_wave((0, 0));
        wave.dispatch.end();
        builder.into_trace()
    }
}

impl Wave {
    fn step(&mut self, run: RunId, high: u32, low: u32) {
        let tickets = [self.ticket, 0, self.ticket + 1, 0];
        self.dispatch.record((0, 0), run, 0b11, &tickets, &[lanes(|_| low), lanes(|_| high)]);
        self.ticket += 2;
    }
}

fn runs(trace: &Trace) -> Vec<RunId> {
    first_wave(trace).records().map(|record| record.get().run_id()).collect()
}

#[test]
fn only_records_that_matter_are_kept() {
    let mut program = Program::new();
    let (write, atomic) = (program.add(Operation::Write), program.add(ADD));
    let kept = |program: &Program, run| {
        [LDS, GLOBAL, PRIVATE].map(|high| runs(&program.run(|wave| wave.step(run, high, 0))).len())
    };
    assert_eq!(kept(&program, write), [1, 0, 0]);
    assert_eq!(kept(&program, atomic), [1, 1, 0]);
    program.table.checks_global = true;
    assert_eq!(kept(&program, write), [1, 1, 0]);
}

#[test]
fn a_wait_outlives_the_private_access_beside_it() {
    let mut program = Program::new();
    let write = program.add(Operation::Write);
    program.table.runs[0].steps.push(Step::Wait { counter: Counter::Lds, outstanding: 0 });
    let trace = program.run(|wave| wave.step(write, PRIVATE, 0));
    assert_eq!(first_wave(&trace).records().map(|record| record.get().exec()).collect::<Vec<_>>(), [0]);
}

#[test]
fn a_spin_keeps_its_first_and_last_pass() {
    let mut program = Program::new();
    let (poll, swap) = (program.add_poll(), program.add(COMPARE_SWAP));
    let (read, write) = (program.add(Operation::Read), program.add(Operation::Write));
    for pass in [&[poll][..], &[swap], &[poll, swap], &[poll, read, read, swap]] {
        let trace = program.run(|wave| {
            for _ in 0..10_000 {
                pass.iter().for_each(|&run| wave.step(run, LDS, 8));
                wave.step(write, PRIVATE, 0);
            }
            wave.step(write, LDS, 16);
        });
        let kept = runs(&trace);
        assert!(kept.len() <= 3 * pass.len(), "{kept:?}");
        assert!(kept.starts_with(pass) && kept.ends_with(&[pass, &[write]].concat()));
        let tickets: Vec<_> = first_wave(&trace).records().filter_map(|record| record.get().tickets()).collect();
        assert!(tickets.is_sorted_by(|earlier, later| earlier.after < later.before));
        let last_ticket = 2 * 10_000 * (pass.len() as u64 + 1) - 3;
        assert_eq!((tickets[0].before, tickets[tickets.len() - 1].after), (0, last_ticket));
    }
}

#[test]
fn other_repeats_are_all_kept() {
    let mut program = Program::new();
    let (poll, add) = (program.add_poll(), program.add(ADD));
    let (read, write) = (program.add(Operation::Read), program.add(Operation::Write));
    let barrier = synthetic::add_barrier(&mut program.table);
    for (pass, stride) in [(&[read][..], 0), (&[add], 0), (&[poll, write], 0), (&[poll, barrier], 0), (&[poll], 4)] {
        let trace =
            program.run(|wave| (0..50).for_each(|at| pass.iter().for_each(|&run| wave.step(run, LDS, at * stride))));
        assert_eq!(runs(&trace), pass.repeat(50));
    }
}

#[test]
fn a_pass_that_releases_is_kept_if_it_touches_two_addresses() {
    let mut program = Program::new();
    let (poll, swap) = (program.add_poll(), program.add(COMPARE_SWAP));
    let read = program.add(Operation::Read);
    let kept = |pass: &[(RunId, u32)]| {
        runs(&program.run(|wave| pass.repeat(50).into_iter().for_each(|(run, low)| wave.step(run, LDS, low)))).len()
    };
    assert_eq!(kept(&[(swap, 0), (read, 8), (swap, 0)]), 150);
    assert_eq!(kept(&[(poll, 0), (swap, 8)]), 100);
    assert_eq!(kept(&[(poll, 0), (poll, 8)]), 4);
}

#[test]
fn a_run_is_stored_as_the_copy_of_its_present_caller() {
    let mut program = Program::new();
    let shared = program.add(Operation::Read);
    let calls = [(); 2].map(|()| synthetic::add_run(&mut program.table, 4, 2, vec![Step::Call]));
    let call =
        |index: usize| RunCopy { run: calls[index], copy: calls[index], callee: Some(ContextId(index as u32 + 1)) };
    program.table.contexts.push(Context { copies: vec![call(0), call(1)], ..Context::default() });
    let copies = [1, 2].map(|context| {
        let (runs, copy) = (&mut program.table.runs, RunId(2 + context));
        runs.push(Run { context: Some(ContextId(context)), ..runs[shared.index()].clone() });
        let copies = vec![RunCopy { run: shared, copy, callee: None }];
        program.table.contexts.push(Context { caller: Some(ContextId(0)), call: None, copies });
        copy
    });
    let steps = [calls[1], shared, calls[0], shared, shared];
    let trace = program.run(|wave| steps.into_iter().for_each(|run| wave.step(run, LDS, 0)));
    assert_eq!(runs(&trace), [calls[1], copies[1], calls[0], copies[0], copies[0]]);
}
