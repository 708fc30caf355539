//! A wave's records, spelled out byte by byte. Rules 3 and 9, and the parts of the others that need no other
//! wave, are here.

use std::collections::{BTreeSet, HashMap};

use consan_replay::Memory;
use consan_trace::table::{
    Access, Address, Completion, Counter, Fence, Intent, Operation, Origin, RouteId, SiteId, Step, Stores, Use,
};
use consan_trace::{Dispatch, Record, Stored, Wave, active_lanes};

/// An event's time is its position in its wave.
pub enum Event {
    Begin,
    Instruction(Instruction),
    /// The second half of the instruction before it.
    Acquire {
        ticket: u64,
    },
    Signal,
    Pass,
    GridArrival {
        ticket: u64,
    },
    Fence(Fence),
    End,
    Cut,
}

pub struct Instruction {
    pub site: SiteId,
    pub ticket: Option<u64>,
    pub bytes: Vec<Byte>,
    /// For each of its addresses.
    pub intents: Vec<Intent>,
    pub exec: u64,
    /// Whether it may write global memory, whatever its lanes do.
    pub may_write_global: bool,
    /// If it is a counter: each lane and test of its result that the lane goes on to pass.
    pub conditions: BTreeSet<(usize, u32)>,
    pub is_direct: bool,
    /// The time of the first event before which its LDS bytes are sure to be done.
    pub done: usize,
}

#[derive(Clone, Copy)]
pub struct Byte {
    pub memory: Memory,
    pub address: u64,
    /// Which of the instruction's addresses, and which lane.
    pub lane: (usize, usize),
    /// From the start of the lane's access.
    pub offset: usize,
    pub writes: bool,
    pub value: Option<Value>,
    pub operation: Operation,
    /// It is the program's, and its value is used.
    pub is_checked: bool,
    /// Its value was a reduction's result, rounded in its own way.
    pub was_rounded: bool,
    pub is_atomic: bool,
    pub is_compare_swap: bool,
    pub polls: bool,
    pub acquires: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Known(u8),
    LoadedFrom(u64),
    OutOfRange,
}

/// An instruction that is in flight.
struct Pending {
    time: usize,
    completion: Completion,
    younger: usize,
}

/// Part of a loaded word: the time, which address, which of its routes, and the lane, unless the load is scalar.
type Word = (usize, usize, usize, Option<usize>);

/// Follows loaded words forwards, lane by lane (rule 9).
#[derive(Default)]
struct Routes {
    holding: HashMap<(RouteId, usize), BTreeSet<Word>>,
    used: BTreeSet<Word>,
}

impl Routes {
    fn held(&mut self, route: RouteId, lane: usize) -> &mut BTreeSet<Word> {
        self.holding.entry((route, lane)).or_default()
    }

    fn load(&mut self, time: usize, accesses: &[&Access], exec: u64) {
        for (part, access) in accesses.iter().enumerate() {
            let is_scalar = matches!(access.address, Address::Uniform { .. });
            let words = access.intent.routes.iter().enumerate();
            for ((index, word), lane) in words.flat_map(|word| (0..64).map(move |lane| (word, lane))) {
                if is_scalar || exec >> lane & 1 == 1 {
                    let held = self.held(word.route.id, lane);
                    held.retain(|old| word.route.is_carried || old.0 == time);
                    held.insert((time, part, index, (!is_scalar).then_some(lane)));
                }
            }
        }
    }

    /// Every lane gets what any lane holds.
    fn cross(&mut self, used: &Use) {
        let sent = self.holding.iter().filter(|((route, _), _)| used.from.contains(route));
        let (words, to): (BTreeSet<Word>, _) = (sent.flat_map(|(_, words)| words.clone()).collect(), used.to.unwrap());
        for lane in 0..64 {
            let held = self.held(to.id, lane);
            held.retain(|_| to.is_carried);
            held.extend(&words);
        }
    }

    fn drop_unused(&self, events: &mut [Event]) {
        for (time, event) in events.iter_mut().enumerate() {
            let Event::Instruction(Instruction { bytes, intents, .. }) = event else { continue };
            for byte in bytes {
                let ((part, lane), offset) = (byte.lane, byte.offset as u8);
                let mut routes = intents[part].routes.iter();
                let route = routes.position(|it| it.word == offset / 4 && it.other_bytes >> (offset % 4) & 1 == 0);
                let is_used =
                    |index| [Some(lane), None].iter().any(|&lane| self.used.contains(&(time, part, index, lane)));
                byte.is_checked &= intents[part].unused_bytes >> offset & 1 == 0 && route.is_none_or(is_used);
            }
        }
    }
}

/// Rule 1: lanes that store a reduction's result to one address count as storing the lowest one's.
fn unrounded(access: &Access, lanes: &[(usize, u64)], stored: &[Stored], lane: usize, address: u64) -> Stored {
    let Stores::Reduction { float_bytes, stages } = access.intent.stores else { return stored[lane] };
    let sharing: Vec<_> = lanes.iter().filter(|other| other.1 == address).map(|other| stored[other.0]).collect();
    let floats = |stored: &Stored| match (stored, float_bytes) {
        (Stored::Bytes(all), 2) => {
            Vec::from_iter(all.as_chunks().0.iter().map(|&[low, high]| f32::from_le_bytes([0, 0, low, high]).into()))
        }
        (Stored::Bytes(all), 4) => all.as_chunks().0.iter().map(|&each| f32::from_le_bytes(each).into()).collect(),
        (Stored::Bytes(all), _) => all.as_chunks().0.iter().map(|&each| f64::from_le_bytes(each)).collect(),
        _ => Vec::new(),
    };
    let is_close = |(a, b): (f64, f64)| a.to_bits() == b.to_bits() || 64.0 * (a - b).abs() <= a.abs().max(b.abs());
    let are_close = sharing.iter().all(|other| floats(other).into_iter().zip(floats(&sharing[0])).all(is_close));
    let is_one_butterfly =
        sharing.chunks(1 << stages).all(|group| group == sharing.chunks(1 << stages).next().unwrap());
    if are_close || is_one_butterfly { sharing[0] } else { stored[lane] }
}

pub fn events(dispatch: &Dispatch, wave: &Wave, dropped_barrier: Option<SiteId>) -> Vec<Event> {
    let mut events = vec![Event::Begin];
    let mut in_flight: Vec<Pending> = Vec::new();
    let mut is_signalled = false;
    let mut routes = Routes::default();
    let mut records = wave.records();
    let has_ended = 'wave: loop {
        let Some(record) = records.next_record() else { break records.has_ended() };
        let same_instruction =
            |a: &Step, b: &Step| matches!((a, b), (Step::Access(a), Step::Access(b)) if a.site == b.site);
        for steps in record.run().steps.chunk_by(same_instruction) {
            let mut retire = |events: &mut Vec<Event>, is_done: &dyn Fn(&mut Pending) -> bool| {
                let now = events.len();
                for pending in in_flight.extract_if(.., |pending| is_done(pending)) {
                    if let Event::Instruction(instruction) = &mut events[pending.time] {
                        instruction.done = now;
                    }
                }
            };
            match steps[0] {
                Step::Issue(counter) => {
                    let capacities = dispatch.table().counter_capacity;
                    let capacity = if counter == Counter::Lds { capacities.lds } else { capacities.vector_memory };
                    retire(&mut events, &|pending| {
                        pending.younger += usize::from(pending.completion == Completion::With(counter));
                        pending.completion == Completion::With(counter)
                            && capacity.is_some_and(|full| pending.younger >= full.into())
                    });
                }
                Step::Wait { counter, outstanding } => retire(&mut events, &|pending| match pending.completion {
                    Completion::With(own) => own == counter && pending.younger >= outstanding.into(),
                    _ => counter == Counter::Lds && outstanding == 0,
                }),
                Step::Access(_) => {
                    let accesses =
                        steps.iter().filter_map(|step| if let Step::Access(it) = step { Some(it) } else { None });
                    let time = events.len();
                    let accesses: Vec<_> = accesses.collect();
                    let completion = push_instruction(&mut events, dispatch, record, &accesses);
                    routes.load(time, &accesses, record.exec());
                    if completion != Completion::BeforeBarrier {
                        in_flight.push(Pending { time, completion, younger: 0 });
                    }
                }
                Step::Barrier(site) | Step::BarrierSignal(site) if Some(site) == dropped_barrier => {}
                Step::Barrier(_) | Step::BarrierSignal(_) | Step::BarrierWait(_) => {
                    events.extend(is_signalled.then_some(Event::Pass));
                    events.extend((!matches!(steps[0], Step::BarrierWait(_))).then_some(Event::Signal));
                    events.extend(matches!(steps[0], Step::Barrier(_)).then_some(Event::Pass));
                    is_signalled = matches!(steps[0], Step::BarrierSignal(_));
                }
                Step::GridArrival(_) => events.push(Event::GridArrival { ticket: 0 }),
                Step::Use(ref used) if used.lanes.is_empty() && used.to.is_some() => routes.cross(used),
                Step::Use(ref used) => {
                    for lane in active_lanes(record.lanes(used)) {
                        let words: Vec<_> =
                            used.from.iter().flat_map(|&from| routes.held(from, lane).clone()).collect();
                        match used.to {
                            Some(to) => {
                                let held = routes.held(to.id, lane);
                                held.retain(|_| to.is_carried || record.exec() >> lane & 1 == 0);
                                held.extend(words);
                            }
                            None => routes.used.extend(words),
                        }
                    }
                }
                Step::Fence(fence) => events.push(Event::Fence(fence)),
                Step::Call => {}
                Step::Unchecked(_) => break 'wave false,
            }
        }
    };
    events.extend((has_ended && is_signalled).then_some(Event::Pass));
    // The end of a wave retires everything, and so may what a cut hides.
    let end = events.len();
    for pending in in_flight {
        if let Event::Instruction(instruction) = &mut events[pending.time] {
            instruction.done = end;
        }
    }
    events.push(if has_ended { Event::End } else { Event::Cut });
    let accesses = dispatch.table().runs.iter().flat_map(|run| run.accesses());
    if accesses.filter(|access| access.intent.origin != Origin::HostCall).any(is_compare_swap) {
        mark_loads_before_swaps(&mut events);
    }
    routes.drop_unused(&mut events);
    events
}

fn is_compare_swap(access: &Access) -> bool {
    matches!(access.operation, Operation::Atomic { is_compare_swap: true, .. })
}

/// Returns how its LDS bytes complete.
fn push_instruction(events: &mut Vec<Event>, dispatch: &Dispatch, record: Record, accesses: &[&Access]) -> Completion {
    let (mut bytes, mut arrives, mut may_acquire) = (Vec::new(), false, false);
    for (part, access) in accesses.iter().enumerate() {
        let (resolved, stored) = (record.resolve(access), record.stored(access));
        let writes = access.operation != Operation::Read;
        let returns = matches!(access.operation, Operation::Atomic { returns: true, .. });
        let Intent { is_poll, is_atomic, is_first_guess, origin, .. } = access.intent;
        may_acquire |= returns || is_poll || (access.is_coherent || is_atomic) && !writes;
        let lds = if origin == Origin::Program { resolved.lds } else { 0 };
        let global = if origin == Origin::HostCall { 0 } else { resolved.global };
        for (memory, lanes) in [(Memory::Lds, lds), (Memory::Global, global)] {
            let addresses: Vec<_> = active_lanes(lanes).map(|lane| (lane, resolved.addresses[lane])).collect();
            let is_coherent = memory == Memory::Global && access.is_coherent;
            let polls = is_poll || is_coherent && !writes;
            for lane in active_lanes(lanes) {
                // Rule 6: grid.sync's own word is no memory.
                if memory == Memory::Global && Some(resolved.addresses[lane]) == dispatch.launch.grid_sync_word {
                    arrives |= returns;
                    continue;
                }
                let value = unrounded(access, &addresses, &stored, lane, resolved.addresses[lane]);
                bytes.extend(resolved.range(lane).enumerate().map(|(offset, address)| Byte {
                    memory,
                    address,
                    lane: (part, lane),
                    offset,
                    writes,
                    operation: access.operation,
                    is_checked: origin == Origin::Program,
                    was_rounded: value != stored[lane],
                    value: match value {
                        Stored::Unknown => None,
                        Stored::Bytes(values) => Some(Value::Known(values[offset])),
                        Stored::Loaded { bytes, .. } if offset >= bytes.into() => Some(Value::OutOfRange),
                        Stored::Loaded { address, .. } => Some(Value::LoadedFrom(address + offset as u64)),
                    },
                    is_atomic: matches!(access.operation, Operation::Atomic { .. })
                        || is_coherent
                        || polls
                        || is_atomic
                        || is_first_guess,
                    is_compare_swap: is_compare_swap(access),
                    polls,
                    acquires: returns || polls || is_atomic && !writes,
                }));
            }
        }
    }
    let tickets = record.tickets();
    if arrives {
        events.push(Event::GridArrival { ticket: tickets.map_or(0, |tickets| tickets.before) });
        return Completion::BeforeBarrier;
    }
    let mut completions = accesses.iter().map(|access| access.completion);
    let completion = completions.find(|&it| it != Completion::BeforeBarrier).unwrap_or(Completion::BeforeBarrier);
    events.push(Event::Instruction(Instruction {
        site: accesses[0].site,
        ticket: tickets.map(|tickets| tickets.before),
        bytes,
        intents: accesses.iter().map(|access| access.intent.clone()).collect(),
        exec: record.exec(),
        may_write_global: accesses.iter().any(|access| {
            let is_lds = matches!(access.address, Address::Lds { .. } | Address::LdsByLane { .. });
            access.operation != Operation::Read && !is_lds && access.intent.origin != Origin::HostCall
        }),
        conditions: BTreeSet::new(),
        is_direct: completion == Completion::With(Counter::VectorMemory),
        done: events.len(),
    }));
    events.extend(tickets.filter(|_| may_acquire).map(|tickets| Event::Acquire { ticket: tickets.after }));
    completion
}

/// Rule 5: a load is atomic if its wave's next access to the byte, before any barrier, is a compare-and-swap, or is
/// hidden by a cut.
fn mark_loads_before_swaps(events: &mut [Event]) {
    let (mut next_is_swap, mut is_cut) = (HashMap::new(), false);
    for event in events.iter_mut().rev() {
        match event {
            Event::Cut => is_cut = true,
            Event::Pass => (next_is_swap, is_cut) = (HashMap::new(), false),
            Event::Instruction(Instruction { bytes, .. }) => {
                for byte in bytes.iter_mut().filter(|byte| byte.is_checked && !byte.writes) {
                    byte.is_atomic |= *next_is_swap.get(&(byte.memory, byte.address)).unwrap_or(&is_cut);
                }
                let checked = bytes.iter().filter(|byte| byte.is_checked);
                next_is_swap.extend(checked.map(|byte| ((byte.memory, byte.address), byte.is_compare_swap)));
            }
            _ => {}
        }
    }
}
