//! Each check, byte by byte, with sets in place of footprints and clocks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use consan_replay::{Cause, Check};
use consan_trace::host::{Action, Allocation, Awaited, Effect, MemoryKind, Region, Stream};
use consan_trace::table::Operation;

use crate::program::{Call, Kernel, LDS_BYTES, Program, name, sites};

/// By kernel, site and check: the gravest cause, and how many lanes' accesses are at fault.
pub type Faults = BTreeMap<(usize, usize, Check), (Cause, u64)>;
/// The earlier work and the later, each with its site if it is a kernel.
pub type Pair = [(usize, Option<usize>); 2];

/// One lane's access.
#[derive(Clone)]
struct Access {
    workgroup: usize,
    epoch: usize,
    wave: usize,
    /// Its instruction's, in the wave's epoch.
    position: usize,
    site: usize,
    is_global: bool,
    operation: Operation,
    /// Those that it does not discard, and those whose old value it needs.
    bytes: Vec<u64>,
    needed: Vec<u64>,
}

fn accesses(kernel: &Kernel) -> Vec<Access> {
    let mut all = Vec::new();
    for (workgroup, epochs) in kernel.iter().enumerate() {
        for (epoch, waves) in epochs.iter().enumerate() {
            for (wave, instructions) in waves.iter().enumerate() {
                for (position, &(site, ref addresses)) in instructions.iter().enumerate() {
                    let kind = sites()[site];
                    all.extend(addresses.iter().map(|&address| {
                        let but =
                            |mask: u64| Vec::from_iter((0..4).filter(|at| mask >> at & 1 == 0).map(|at| address + at));
                        let needed =
                            but(if kind.operation == Operation::Write { !0 } else { kind.unused | kind.copied });
                        let (is_global, operation, bytes) = (kind.is_global, kind.operation, but(kind.unused));
                        Access { workgroup, epoch, wave, position, site, is_global, operation, bytes, needed }
                    }));
                }
            }
        }
    }
    all
}

/// By their starts, with whether they are freed.
#[derive(Default)]
struct Blocks(BTreeMap<u64, (Allocation, bool)>);

impl Blocks {
    /// Returns the bytes of a block that the effect frees.
    fn apply(&mut self, effect: &Effect) -> Vec<u64> {
        match *effect {
            Effect::Allocate { allocation, .. } => _ = self.0.insert(allocation.start, (allocation, false)),
            Effect::Free { start, .. } if !std::mem::replace(&mut self.0.get_mut(&start).unwrap().1, true) => {
                return self.0[&start].0.range().collect();
            }
            _ => {}
        }
        Vec::new()
    }

    fn fault(&self, byte: u64) -> Option<Cause> {
        match self.0.values().find(|(block, _)| block.range().contains(&byte)) {
            Some(&(_, is_freed)) => is_freed.then_some(Cause::UseAfterFree),
            None => {
                self.0.values().any(|(it, _)| it.range_with_margins().contains(&byte)).then_some(Cause::OutOfBounds)
            }
        }
    }
}

fn count(faults: &mut Faults, kernel: usize, access: &Access, cause: Option<Cause>) {
    if let Some(cause) = cause {
        let known = faults.entry((kernel, access.site, cause.check())).or_insert((cause, 0));
        *known = (known.0.min(cause), known.1 + 1);
    }
}

fn bytes_of(region: Option<Region>) -> Vec<u64> {
    let rows = |it: Region| {
        (0..it.extent[1]).flat_map(move |row| (0..it.extent[0]).map(move |at| it.start + row * it.pitches[0] + at))
    };
    region.into_iter().flat_map(rows).collect()
}

pub fn bounds(program: &Program) -> Faults {
    let (mut faults, mut blocks) = (Faults::new(), Blocks::default());
    for (position, call) in program.0.iter().enumerate() {
        match call {
            Call::Plain(effect) => _ = blocks.apply(effect),
            Call::Launch(_, kernels) => {
                for (node, (kernel, _)) in kernels.iter().enumerate() {
                    for access in accesses(kernel) {
                        let cause = access.bytes.iter().find_map(|&byte| match access.is_global {
                            true => blocks.fault(byte),
                            false => (byte >= LDS_BYTES).then_some(Cause::OutOfBounds),
                        });
                        count(&mut faults, name(position, node), &access, cause);
                    }
                }
            }
        }
    }
    faults
}

pub fn uninit(program: &Program) -> Faults {
    let (mut faults, mut blocks, mut unwritten) = (Faults::new(), Blocks::default(), BTreeSet::new());
    for (position, call) in program.0.iter().enumerate() {
        let mut written = Vec::new();
        match call {
            Call::Plain(effect) => {
                if let Effect::Allocate { allocation, .. } = effect {
                    blocks
                        .0
                        .get(&allocation.start)
                        .into_iter()
                        .flat_map(|it| it.0.range())
                        .for_each(|it| _ = unwritten.remove(&it));
                    unwritten.extend(allocation.range().filter(|_| allocation.kind == MemoryKind::Device));
                }
                if let Effect::Submit { work, .. } = effect
                    && let Action::Transfer { writes, .. } = work[0].action
                {
                    written = bytes_of(writes);
                }
                written.extend(blocks.apply(effect));
            }
            Call::Launch(_, kernels) => {
                for (node, (kernel, _)) in kernels.iter().enumerate() {
                    let all = accesses(kernel);
                    for read in &all {
                        let was_unwritten =
                            |byte: &u64| if read.is_global { unwritten.contains(byte) } else { *byte < LDS_BYTES };
                        let is_fault =
                            read.needed.iter().any(|byte| was_unwritten(byte) && !is_served(&all, read, *byte));
                        count(&mut faults, name(position, node), read, is_fault.then_some(Cause::UninitialisedRead));
                    }
                    let writes = all.iter().filter(|it| it.is_global && it.operation != Operation::Read);
                    writes.flat_map(|it| &it.bytes).for_each(|byte| _ = unwritten.remove(byte));
                }
            }
        }
        written.iter().for_each(|byte| _ = unwritten.remove(byte));
    }
    faults
}

/// Whether a write of the same dispatch counts for this read of the byte.
fn is_served(all: &[Access], read: &Access, byte: u64) -> bool {
    let on_byte = || all.iter().filter(|it| it.is_global == read.is_global);
    let writes = || on_byte().filter(|it| it.operation != Operation::Read && it.bytes.contains(&byte));
    let precedes = |write: &Access, later: &Access| {
        write.workgroup == later.workgroup
            && (write.epoch < later.epoch
                || (write.epoch, write.wave) == (later.epoch, later.wave) && write.position < later.position)
    };
    let is_open = |access: &Access| !writes().any(|write| precedes(write, access));
    let is_first = |write: &Access| {
        let place = |it: &Access| (it.workgroup, it.epoch, it.wave);
        let mut reads = on_byte().filter(|it| place(it) == place(write) && it.position <= write.position);
        is_open(write) && !reads.any(|it| it.needed.contains(&byte) && is_open(it))
    };
    let is_served_within = |read: &Access| {
        !is_open(read) || writes().any(|it| (it.workgroup, it.epoch) == (read.workgroup, read.epoch) && is_first(it))
    };
    let serves_others = |write: &Access| {
        let mut reads = on_byte().filter(|it| it.workgroup == write.workgroup && it.needed.contains(&byte));
        write.is_global && write.workgroup != read.workgroup && is_first(write) && reads.all(is_served_within)
    };
    is_served_within(read) || writes().any(serves_others)
}

type Earlier = BTreeSet<usize>;
/// A site, a byte, and what is done to it.
type Touch = (Option<usize>, u64, Operation);

#[derive(Default)]
struct Order {
    host: Earlier,
    streams: HashMap<Stream, Earlier>,
    events: HashMap<u64, Earlier>,
    freed: BTreeMap<u64, Earlier>,
    work: Vec<(usize, Vec<Touch>)>,
    pairs: BTreeSet<Pair>,
}

impl Order {
    fn of(&self, selects: impl Fn(&Stream) -> bool) -> Earlier {
        self.streams.iter().filter(|(stream, _)| selects(stream)).flat_map(|(_, earlier)| earlier.clone()).collect()
    }

    fn next_in(&self, own: Stream) -> Earlier {
        let is_tied = |it: &Stream| {
            it.device == own.device && it.is_blocking && own.is_blocking && it.number.min(own.number) == 0
        };
        &self.of(|it| *it == own || is_tied(it)) | &self.host
    }

    fn wait(&mut self, waiter: Option<Stream>, earlier: Earlier) {
        match waiter {
            Some(stream) => _ = self.streams.insert(stream, &self.next_in(stream) | &earlier),
            None => self.host.extend(earlier),
        }
    }

    /// Returns what is ordered before the work's successors.
    fn add(&mut self, name: usize, mut earlier: Earlier, touches: Vec<Touch>) -> Earlier {
        for (other, theirs) in self.work.iter().filter(|(other, _)| !earlier.contains(other)) {
            for (first, second) in theirs.iter().flat_map(|first| touches.iter().map(move |second| (first, second))) {
                let conflicts = first.2 != second.2 || first.2 == Operation::Write;
                if first.1 == second.1 && conflicts && first.0.or(second.0).is_some() {
                    self.pairs.insert([(*other, first.0), (name, second.0)]);
                }
            }
        }
        self.work.push((name, touches));
        earlier.insert(name);
        earlier
    }

    fn transfer(&mut self, name: usize, stream: Stream, reads: Vec<u64>, writes: Vec<u64>) {
        let touches = |bytes: Vec<u64>, operation| bytes.into_iter().map(move |byte| (None, byte, operation));
        let after = self.add(
            name,
            self.next_in(stream),
            touches(reads, Operation::Read).chain(touches(writes, Operation::Write)).collect(),
        );
        self.wait(Some(stream), after);
    }
}

pub fn streams(program: &Program) -> BTreeSet<Pair> {
    let (mut order, mut blocks) = (Order::default(), Blocks::default());
    for (position, call) in program.0.iter().enumerate() {
        let effect = match call {
            Call::Plain(effect) => effect,
            Call::Launch(stream, kernels) => {
                let mut ends = Vec::<Earlier>::new();
                for (node, (kernel, after)) in kernels.iter().enumerate() {
                    let earlier = after.iter().flat_map(|&it| ends[it as usize].clone()).chain(order.next_in(*stream));
                    let global = accesses(kernel).into_iter().filter(|it| it.is_global);
                    let touches =
                        global.flat_map(|it| it.bytes.into_iter().map(move |byte| (Some(it.site), byte, it.operation)));
                    let end = order.add(name(position, node), earlier.collect(), touches.collect());
                    ends.push(end);
                }
                order.wait(Some(*stream), ends.into_iter().flatten().collect());
                continue;
            }
        };
        let freed = blocks.apply(effect);
        match *effect {
            Effect::Allocate { allocation, stream } => {
                let earlier = allocation.range().filter_map(|byte| order.freed.remove(&byte)).flatten().collect();
                order.wait(stream, earlier);
            }
            Effect::Free { stream: Some(stream), .. } if !freed.is_empty() => {
                order.transfer(name(position, 0), stream, Vec::new(), freed.clone());
                let earlier = order.next_in(stream);
                order.freed.extend(freed.into_iter().map(|byte| (byte, earlier.clone())));
            }
            Effect::Submit { stream, ref work } => {
                let Action::Transfer { reads, writes } = work[0].action else { unreachable!() };
                order.transfer(name(position, 0), stream, bytes_of(reads), bytes_of(writes));
            }
            Effect::RecordEvent { event, stream } => {
                order.wait(Some(stream), Earlier::new());
                order.events.insert(event, order.next_in(stream));
            }
            Effect::DestroyStream { stream } => order.wait(None, order.of(|it| *it == stream)),
            Effect::Wait { stream, awaited } => {
                let earlier = match awaited {
                    Awaited::Stream(null @ Stream { number: 0, .. }) => order.next_in(null),
                    Awaited::Stream(own) => order.of(|it| *it == own),
                    Awaited::Event(event) => order.events.get(&event).cloned().unwrap_or_default(),
                    Awaited::Device(device) => order.of(|it| it.device == device),
                    Awaited::Everything => order.of(|_| true),
                };
                order.wait(stream, earlier);
            }
            _ => {}
        }
    }
    order.pairs
}
