//! `fixtures/golden/variants-N.trace` holds every variant of every stored type, as version N wrote it. A released
//! version's file is never written again. If one reads differently, a stored name has changed its meaning.

use std::fs;

use consan_trace::host::*;
use consan_trace::synthetic::{self, APERTURES, TraceBuilder, lanes};
use consan_trace::table::*;
use consan_trace::{Dispatch, Entry, Launch, Note, OpenError, Process, Tally, Trace, VERSION, active_lanes};

fn addresses() -> [Address; 8] {
    let (pointer, base) = ([Vector(0), Vector(1)], [Scalar(0), Scalar(1)]);
    let buffer = |family| BufferAddress {
        family,
        resource: [0, 1, 2, 3].map(Scalar),
        scalar_offset: Some(Scalar(4)),
        index: None,
        lane_offset: Some(Vector(2)),
        offset: 8,
    };
    [
        Address::Lds { base: Vector(0), offset: 4 },
        Address::LdsByLane { base: Scalar(0), base_mask: 0xffff, offset: -4, stride: 4 },
        Address::Flat { pointer, offset: 12 },
        Address::Global { pointer, offset: -16 },
        Address::GlobalIndexed { base, index: Vector(2), offset: 20 },
        Address::Uniform { base, index: Some(Scalar(4)), offset: 24 },
        Address::Buffer(buffer(BufferFamily::Cdna)),
        Address::Buffer(buffer(BufferFamily::Rdna)),
    ]
}

fn table() -> KernelTable {
    let mut table = KernelTable {
        demangled: "variants()".into(),
        checks_global: true,
        has_tickets: true,
        counter_capacity: CounterCapacity { lds: Some(15), vector_memory: Some(63) },
        variables: vec![LdsVariable { name: "tile".into(), start: 16, bytes: 1024 }],
        listing: vec![ListingLine { offset: -8, instruction: "s_nop 0".into() }],
        ..synthetic::table("_Z8variantsv", 64)
    };
    for (index, address) in addresses().into_iter().enumerate() {
        let atomic = Operation::Atomic { returns: true, is_compare_swap: false };
        let operation = match index {
            0 | 1 | 4 => Operation::Write,
            3 => atomic,
            _ => Operation::Read,
        };
        // In version 1, the run refuted the poll of the third.
        let intent = Intent { is_poll: index == 3, ..Intent::default() };
        let (value, completion) = match index {
            0 => (Value::Words { words: vec![Vector(3), Vector(4)], skip: 2 }, Completion::With(Counter::Lds)),
            1 => (Value::Loaded(addresses()[4].clone()), Completion::With(Counter::VectorMemory)),
            2 => (Value::Unknown, Completion::AtLdsZero),
            _ => (Value::Unknown, Completion::BeforeBarrier),
        };
        let (tickets, is_coherent) = (matches!(index, 2 | 3).then_some(Scalar(5)), index == 3);
        let plain = synthetic::access(&mut table, operation, address);
        let access = Access { value, completion, is_coherent, intent, tickets, ..plain };
        let counter = if index == 0 { Counter::Lds } else { Counter::VectorMemory };
        synthetic::add_run(&mut table, 9, 5, vec![Step::Issue(counter), Step::Access(access)]);
    }
    let kinds = [SiteKind::Barrier, SiteKind::BarrierWait, SiteKind::GridBarrier, SiteKind::Opaque];
    let [barrier, wait, grid, opaque] = kinds.map(|kind| synthetic::add_site(&mut table, kind, "s_barrier"));
    let steps = [
        Step::Wait { counter: Counter::Lds, outstanding: 1 },
        Step::Barrier(barrier),
        Step::BarrierSignal(barrier),
        Step::BarrierWait(wait),
        Step::GridArrival(grid),
        Step::Unchecked(opaque),
    ];
    for step in steps {
        synthetic::add_run(&mut table, 0, 0, vec![step]);
    }
    table.coverage.instrumented -= 1;
    let (function, file, text) = ("f".into(), "f.hip".into(), Some("tile[t] = t;".into()));
    table.sites[0].frames.push(Frame { function, file, line: 7, column: 3, function_line: 5, text });
    table
}

/// What version 2 says of a program's meaning.
fn table_with_intents() -> KernelTable {
    use CounterKind::{Add, CompareSwap, Dec, Inc, Max, Min, Sub};

    let mut table = KernelTable { has_intents: true, has_write_back_cache: true, ..synthetic::table("intents", 32) };
    table.points.push(Site { kind: SiteKind::Point, offset: 4, instruction: "v_cndmask_b32".into(), frames: vec![] });
    let route = Route { id: RouteId(3), is_carried: true };
    let mut steps = Vec::new();
    for (index, kind) in [Add, Sub, Inc, Dec, Min, Max, CompareSwap].into_iter().enumerate() {
        let spread = [Spread::Lane, Spread::Wave, Spread::Workgroup][index % 3];
        let intent = Intent {
            is_poll: index == 0,
            is_atomic: index == 1,
            accumulates: index == 2,
            bypasses_cache: index == 3,
            is_fence: index == 4,
            is_first_guess: index == 5,
            counter: Some(AtomicCounter { id: CounterId(1), kind, spread }),
            guards: vec![Guard { counter: CounterId(1), condition: 2 }],
            unused_bytes: 8,
            copied_bytes: 1,
            routes: vec![RoutedWord { word: 0, other_bytes: 0, route }],
            stores: [Stores::Anything, Stores::Update, Stores::Reduction { float_bytes: 4, stages: 6 }][index % 3],
            origin: [Origin::Program, Origin::Heap, Origin::HostCall][index % 3],
        };
        steps.push(Step::Access(Access {
            intent,
            ..synthetic::access(&mut table, Operation::Read, addresses()[0].clone())
        }));
    }
    let [.., Address::Buffer(buffer)] = addresses() else { unreachable!() };
    let mask = Lanes::Mask { words: [Scalar(0), Scalar(1)], is_inverted: false };
    let lanes = vec![Lanes::Exec { is_inverted: true }, mask, Lanes::InRange { buffer, bytes: 4 }];
    steps.push(Step::Use(Use { point: PointId(0), from: vec![RouteId(2)], to: Some(route), lanes }));
    steps.extend(
        [Fence::FinishWrites, Fence::FinishEarlierWrites, Fence::WriteBack, Fence::Invalidate].map(Step::Fence),
    );
    steps.push(Step::Call);
    let run = synthetic::add_run(&mut table, 5, 3, steps);
    table.runs[0].context = Some(ContextId(1));
    let copies = vec![RunCopy { run, copy: run, callee: Some(ContextId(1)) }];
    table.contexts = vec![Context::default(), Context { caller: Some(ContextId(0)), call: Some(PointId(0)), copies }];
    table
}

fn notes() -> Vec<Note> {
    let (name, demangled) = (|| "_Z1kv".to_owned(), || "k()".to_owned());
    let coverage = Coverage { sites: 2, instrumented: 1 };
    vec![
        Note::NotRewritten {
            name: name(),
            demangled: demangled(),
            library: "lib".into(),
            reason: "a".into(),
            coverage,
        },
        Note::NothingToCheck { name: name(), demangled: demangled(), target: "gfx90a".into(), library: String::new() },
        Note::UnsupportedTarget { target: "gfx1151".into() },
        Note::Tally(Tally {
            skipped_by_kernel: 1,
            skipped_by_dispatches: 2,
            skipped_by_per_kernel: 3,
            skipped_by_workgroups: 4,
            nothing_to_check: 5,
            not_rewritten: 6,
            ..Tally::default()
        }),
        Note::SizeLimit { bytes: 1 << 40 },
        Note::EventsLost { reason: "b".into() },
        Note::Fault { message: "c".into() },
        Note::Failure { reason: "d".into() },
    ]
}

fn host_call() -> HostCall {
    let stream = Stream { device: 1, number: 2, is_blocking: true };
    let region = Region { start: 3, extent: [4, 5, 6], pitches: [7, 8] };
    let actions = [Action::Dispatch(9), Action::Transfer { reads: None, writes: Some(region) }, Action::Unknown];
    let mut effects = vec![
        Effect::Free { start: 1, stream: Some(stream) },
        Effect::Release { start: 2 },
        Effect::Export { address: 3 },
        Effect::Submit { stream, work: actions.map(|action| Work { action, after: vec![0] }).into() },
        Effect::RecordEvent { event: 4, stream },
        Effect::DestroyEvent { event: 5 },
        Effect::DestroyStream { stream },
        Effect::Fault { address: 6 },
    ];
    effects.extend([MemoryKind::Device, MemoryKind::Host, MemoryKind::Other].map(|kind| Effect::Allocate {
        allocation: Allocation { start: 7, bytes: 8, margins: [9, 10], kind },
        stream: None,
    }));
    let awaited = [Awaited::Stream(stream), Awaited::Event(4), Awaited::Device(1), Awaited::Everything];
    effects.extend(awaited.map(|awaited| Effect::Wait { stream: None, awaited }));
    HostCall { name: "hipCall".into(), stack: None, effects }
}

/// All that this version can hold, as it is written now.
fn written_now(version: u32) -> Vec<u8> {
    let process = Process { pid: 9, host: "node".into(), program: "app".into(), rank: Some(3), ..Process::default() };
    let mut builder = TraceBuilder::new(&process);
    let kernel = builder.kernel(table());
    let launch = Launch {
        index: 300,
        grid_threads: [96, 3, 1],
        workgroup_size: [64, 2, 1],
        lds_bytes: 4096,
        label: Some("test".into()),
        is_cooperative: true,
        grid_sync_word: Some(0x7000_0020),
        selected_workgroups: Some("0,3-".parse().unwrap()),
        ..Launch::default()
    };
    let mut dispatch = builder.dispatch(&kernel, launch);
    for (turn, wave) in (0..).zip([(0, 0), (0, 1), (3, 0)]) {
        let vectors = [
            lanes(|lane| 4 * lane + 256 * turn),
            lanes(|lane| if turn == 0 || lane < 8 { APERTURES.lds } else { 7 }),
            lanes(|lane| lane / 8 * 100 + lane % 8 * 4),
            lanes(|lane| lane * lane * 8),
            lanes(|lane| lane.wrapping_mul(0x9e37_79b9).rotate_left(lane)),
        ];
        for run in 0..kernel.table().runs.len() as u32 {
            let ticket = 100 * turn + 2 * run;
            let scalars = [0x804, 7, 400, 3 << 28, 32, ticket, 1, ticket + 1, 1];
            dispatch.record(wave, RunId(run), !0 >> (16 * turn), &scalars, &vectors);
        }
        dispatch.flush();
        dispatch.end_wave(wave);
    }
    dispatch.end();
    notes().iter().for_each(|note| builder.writer.note(note).unwrap());
    if version >= 2 {
        let kernel = builder.kernel(table_with_intents());
        builder.dispatch(&kernel, synthetic::launch(1, 32)).end();
        builder.writer.host_call(&host_call()).unwrap();
    }
    builder.into_bytes("{}")
}

fn describe(bytes: Vec<u8>) -> Vec<String> {
    let entries = Trace::from_bytes(bytes).unwrap().entries().map(|entry| match entry {
        Entry::Process(process) => format!("{process:?}"),
        Entry::Kernel(kernel) => kernel.library().to_owned(),
        Entry::Dispatch(dispatch) => describe_dispatch(&dispatch),
        Entry::Note(_, note) => format!("{note:?}"),
        Entry::Omitted(_, omitted) => format!("{omitted:?}"),
        Entry::Summarised(dispatch) => format!("{:?}", dispatch.footprint),
        Entry::HostCall(call) => format!("{call:?}"),
        Entry::Finish(summary) => summary,
        Entry::Damage(damage) => panic!("{damage}"),
    });
    entries.collect()
}

fn describe_dispatch(dispatch: &Dispatch) -> String {
    let mut text = format!("{:?} {:?} {}\n", dispatch.table(), dispatch.launch, dispatch.is_complete());
    for kept in dispatch.workgroups().flat_map(|workgroup| workgroup.waves).flat_map(|wave| wave.records()) {
        let record = kept.get();
        text += &format!("{:?} {:x} {:?}\n", record.run_id(), record.exec(), record.tickets());
        for access in record.run().accesses() {
            let (resolved, stored) = (record.resolve(access), record.stored(access));
            let lanes = active_lanes(resolved.lds | resolved.global).map(|lane| (resolved.range(lane), stored[lane]));
            text += &format!("{} {:x} {:?}\n", access.intent.is_poll, resolved.lds, lanes.collect::<Vec<_>>());
        }
    }
    text
}

#[test]
fn every_version_means_what_it_did() {
    let golden = |version| format!("{}/../fixtures/golden/variants-{version}.trace", env!("CARGO_MANIFEST_DIR"));
    if !fs::exists(golden(VERSION)).unwrap() {
        fs::write(golden(VERSION), written_now(VERSION)).unwrap();
        panic!("version {VERSION} had no golden trace: commit the one that was just written");
    }
    for version in 1..=VERSION {
        assert_eq!(describe(fs::read(golden(version)).unwrap()), describe(written_now(version)));
    }
}

/// A frame of one uncompressed section, as a later release might write it.
fn frame(kind: u32, subject: u64, content: &impl serde::Serialize) -> Vec<u8> {
    let content = rmp_serde::to_vec_named(content).unwrap();
    let length = (content.len() as u32).to_le_bytes();
    let payload = [&[0][..], &length, &length, &content].concat();
    let sizes = [payload.len() as u32, crc32fast::hash(&payload)].map(u32::to_le_bytes).concat();
    let header = [&b"\xc5FRM"[..], &kind.to_le_bytes(), &[0; 8], &subject.to_le_bytes(), &sizes].concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes(), &payload].concat()
}

#[test]
fn later_fields_and_frames_are_skipped() {
    #[derive(serde::Serialize)]
    struct Later {
        colours: Vec<&'static str>,
        pid: u32,
        host: &'static str,
        program: &'static str,
    }
    let process = Later { colours: vec!["red"], pid: 7, host: "node", program: "app" };
    let mut bytes =
        [&written_now(VERSION)[..16], &frame(8, 0, &[""; 0]), &frame(99, 0, &1), &frame(1, 0, &process)].concat();
    bytes.extend(frame(7, bytes.len() as u64, &"{}"));
    let expected = Process { pid: 7, host: "node".into(), program: "app".into(), ..Process::default() };
    assert_eq!(describe(bytes), [format!("{expected:?}"), "{}".into()]);
}

#[test]
fn a_feature_that_is_not_known_is_refused_by_name() {
    let bytes = [&written_now(VERSION)[..16], &frame(8, 0, &["time-travel"])].concat();
    assert!(matches!(Trace::from_bytes(bytes), Err(OpenError::UnknownFeature(name)) if name == "time-travel"));
    assert!(matches!(Trace::from_bytes(written_now(VERSION)[..16].to_vec()), Err(OpenError::DamagedHeader)));
}
