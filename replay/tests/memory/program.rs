//! Generated programs: calls to HIP, and what their kernels' waves do. Work is named by the position of its call.

use consan_trace::host::{Action, Allocation, Awaited, Effect, HostCall, MemoryKind, Region, Stream, Work};
use consan_trace::synthetic::{self, TraceBuilder};
use consan_trace::table::{Address, KernelTable, Operation, RunId, Step, Vector};
use consan_trace::{Check, Launch, Process, Scope, Trace};
use fastrand::Rng;

pub const LDS_BYTES: u64 = 70;
pub const MARGIN: u64 = 12;
const BLOCKS: u64 = 3;
const FIRST_BLOCK: u64 = 0x10000 - 40;
const BLOCK_DISTANCE: u64 = 64;

/// A site of every kernel, with accesses of four bytes.
#[derive(Clone, Copy)]
pub struct Site {
    pub is_global: bool,
    pub operation: Operation,
    pub unused: u64,
    pub copied: u64,
}

pub fn sites() -> Vec<Site> {
    let add = Operation::Atomic { returns: false, is_compare_swap: false };
    let kinds = [(Operation::Read, 0, 0), (Operation::Read, 0b1100, 0b0001), (Operation::Write, 0, 0), (add, 0, 0)];
    let of = |is_global| kinds.map(|(operation, unused, copied)| Site { is_global, operation, unused, copied });
    [of(false), of(true)].concat()
}

/// One instruction of a wave: its site, and each lane's address.
pub type Instruction = (usize, Vec<u64>);
/// By workgroup, epoch and wave.
pub type Kernel = Vec<Vec<[Vec<Instruction>; 2]>>;

pub enum Call {
    Plain(Effect),
    /// Several are a graph. Each has the earlier ones that it waits for.
    Launch(Stream, Vec<(Kernel, Vec<u32>)>),
}

pub struct Program(pub Vec<Call>);

/// The name of a launch's `node`th kernel.
pub fn name(call: usize, node: usize) -> usize {
    10 * call + node
}

impl Program {
    pub fn generate(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let mut calls = Vec::from_iter((0..BLOCKS).map(|block| Call::Plain(allocate(block, None, random))));
        calls.extend((0..random.usize(1..24)).map(|_| call(random)));
        Self(calls)
    }

    /// Its dispatches end in another order than they began in.
    pub fn trace(&self, seed: u64) -> Trace {
        let checks = [Check::Bounds, Check::Uninit, Check::Streams].into_iter().collect();
        let mut builder =
            TraceBuilder::new(&Process { scope: Scope { checks, includes_global: true }, ..Process::default() });
        let (mut random, mut open) = (Rng::with_seed(seed), Vec::new());
        for (position, call) in self.0.iter().enumerate() {
            let effect = match call {
                Call::Plain(effect) => effect.clone(),
                Call::Launch(stream, kernels) => {
                    let work = kernels.iter().enumerate().map(|(node, (kernel, after))| {
                        let dispatch = record(&mut builder, name(position, node), kernel);
                        let work = Work { action: Action::Dispatch(dispatch.number()), after: after.clone() };
                        open.push(dispatch);
                        work
                    });
                    Effect::Submit { stream: *stream, work: work.collect() }
                }
            };
            let call = HostCall { name: name(position, 0).to_string(), stack: None, effects: vec![effect] };
            builder.writer.host_call(&call).unwrap();
            while !open.is_empty() && random.bool() {
                open.swap_remove(random.usize(..open.len())).end();
            }
        }
        open.into_iter().for_each(|dispatch| dispatch.end());
        builder.into_trace()
    }
}

fn block_start(block: u64) -> u64 {
    FIRST_BLOCK + block * BLOCK_DISTANCE
}

fn allocate(block: u64, stream: Option<Stream>, random: &mut Rng) -> Effect {
    let kind = if random.u8(..4) == 0 { MemoryKind::Host } else { MemoryKind::Device };
    let allocation = Allocation { start: block_start(block), bytes: random.u64(30..48), margins: [MARGIN; 2], kind };
    Effect::Allocate { allocation, stream }
}

fn stream(random: &mut Rng) -> Stream {
    let number = random.u32(..5);
    Stream { device: u32::from(number == 4), number, is_blocking: number < 3 }
}

fn call(random: &mut Rng) -> Call {
    let (own, block, event) = (stream(random), random.u64(..BLOCKS), random.u64(..2));
    let region = |random: &mut Rng| {
        let (start, extent) =
            (block_start(random.u64(..BLOCKS)) + random.u64(..8), [random.u64(1..10), random.u64(1..3), 1]);
        Some(Region { start, extent, pitches: [12, 0] })
    };
    Call::Plain(match random.u8(..20) {
        0 => allocate(block, random.bool().then_some(own), random),
        1 => Effect::Free { start: block_start(block), stream: random.bool().then_some(own) },
        2 | 3 => Effect::RecordEvent { event, stream: own },
        4..=6 => Effect::Wait { stream: (random.u8(..3) > 0).then_some(own), awaited: Awaited::Event(event) },
        7 => {
            let all = [Awaited::Stream(own), Awaited::Device(random.u32(..2)), Awaited::Everything];
            Effect::Wait { stream: None, awaited: all[random.usize(..3)] }
        }
        8 if own.number > 0 => Effect::DestroyStream { stream: own },
        8..=11 => {
            let action = Action::Transfer { reads: region(random).filter(|_| random.bool()), writes: region(random) };
            Effect::Submit { stream: own, work: vec![Work { action, after: Vec::new() }] }
        }
        kind => {
            let nodes = if kind == 12 { 4 } else { 1 };
            let node = |node| (kernel(random), (0..node).filter(|_| random.bool()).collect());
            return Call::Launch(own, (0..nodes).map(node).collect());
        }
    })
}

fn kernel(random: &mut Rng) -> Kernel {
    let (sites, epochs, strays) = (sites(), random.usize(1..4), random.u8(..8) == 0);
    let instruction = |random: &mut Rng| {
        let site = random.usize(..sites.len());
        let mut address = || match (sites[site].is_global, strays) {
            (false, _) => 56 + random.u64(..if strays { 20 } else { 11 }),
            (true, true) => block_start(0) - 20 + random.u64(..BLOCKS * BLOCK_DISTANCE + 20),
            (true, false) => block_start(random.u64(..BLOCKS)) + random.u64(..26),
        };
        (site, Vec::from_iter([address(), address()].into_iter().take(1 + site % 2)))
    };
    let wave = |random: &mut Rng| Vec::from_iter((0..random.usize(..5) / 2).map(|_| instruction(random)));
    (0..random.usize(1..3)).map(|_| (0..epochs).map(|_| [wave(random), wave(random)]).collect()).collect()
}

fn record(builder: &mut TraceBuilder, name: usize, kernel: &Kernel) -> synthetic::DispatchBuilder {
    let mut table = KernelTable { checks_global: true, ..synthetic::table(&name.to_string(), 64) };
    for Site { is_global, operation, unused, copied } in sites() {
        let address = match is_global {
            true => Address::Global { pointer: [Vector(0), Vector(1)], offset: 0 },
            false => Address::Lds { base: Vector(0), offset: 0 },
        };
        let mut access = synthetic::access(&mut table, operation, address);
        (access.intent.unused_bytes, access.intent.copied_bytes) = (unused, copied);
        access.intent.accumulates = matches!(operation, Operation::Atomic { .. });
        synthetic::add_run(&mut table, 0, 2, vec![Step::Access(access)]);
    }
    let barrier = synthetic::add_barrier(&mut table);
    let launch = synthetic::launch(kernel.len() as u32, 128);
    let launch = Launch { lds_bytes: 256, spare_lds_bytes: 256 - LDS_BYTES as u32, is_watched: true, ..launch };
    let written = builder.kernel(table);
    let mut dispatch = builder.dispatch(&written, launch);
    for (workgroup, epochs) in (0..).zip(kernel) {
        for wave in 0..2 {
            for epoch in epochs {
                for (site, addresses) in &epoch[wave] {
                    let low = Vec::from_iter(addresses.iter().map(|&address| address as u32));
                    dispatch.record((workgroup, wave), RunId(*site as u32), (1 << low.len()) - 1, &[], &[low]);
                }
                dispatch.record((workgroup, wave), barrier, !0, &[], &[]);
            }
            dispatch.end_wave((workgroup, wave));
        }
    }
    dispatch
}
