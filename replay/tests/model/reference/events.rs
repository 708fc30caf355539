//! A wave's records, spelled out byte by byte. Rule 3 and the parts of rule 5 that need no other wave are here.

use std::collections::HashMap;

use consan_replay::Memory;
use consan_trace::table::{Access, Completion, Counter, Operation, SiteId, Step};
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
    End,
    Cut,
}

pub struct Instruction {
    pub site: SiteId,
    pub ticket: Option<u64>,
    pub bytes: Vec<Byte>,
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
    pub writes: bool,
    pub value: Option<Value>,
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

pub fn events(dispatch: &Dispatch, wave: &Wave, dropped_barrier: Option<SiteId>) -> Vec<Event> {
    let mut events = vec![Event::Begin];
    let mut in_flight: Vec<Pending> = Vec::new();
    let mut is_signalled = false;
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
                    let completion = push_instruction(&mut events, dispatch, record, &accesses.collect::<Vec<_>>());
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
    if dispatch.table().runs.iter().flat_map(|run| run.accesses()).any(is_compare_swap) {
        mark_loads_before_swaps(&mut events);
    }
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
        may_acquire |= returns || dispatch.is_poll(access) || access.is_coherent && !writes;
        for (memory, lanes) in [(Memory::Lds, resolved.lds), (Memory::Global, resolved.global)] {
            let is_coherent = memory == Memory::Global && access.is_coherent;
            let polls = dispatch.is_poll(access) || is_coherent && !writes;
            for lane in active_lanes(lanes) {
                // Rule 6: grid.sync's own word is no memory.
                if memory == Memory::Global && Some(resolved.addresses[lane]) == dispatch.launch.grid_sync_word {
                    arrives |= returns;
                    continue;
                }
                bytes.extend(resolved.range(lane).enumerate().map(|(offset, address)| Byte {
                    memory,
                    address,
                    lane: (part, lane),
                    writes,
                    value: match stored[lane] {
                        Stored::Unknown => None,
                        Stored::Bytes(values) => Some(Value::Known(values[offset])),
                        Stored::Loaded { bytes, .. } if offset >= bytes.into() => Some(Value::OutOfRange),
                        Stored::Loaded { address, .. } => Some(Value::LoadedFrom(address + offset as u64)),
                    },
                    is_atomic: matches!(access.operation, Operation::Atomic { .. }) || is_coherent || polls,
                    is_compare_swap: is_compare_swap(access),
                    polls,
                    acquires: returns || polls,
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
                for byte in bytes.iter_mut().filter(|byte| !byte.writes) {
                    byte.is_atomic |= *next_is_swap.get(&(byte.memory, byte.address)).unwrap_or(&is_cut);
                }
                next_is_swap.extend(bytes.iter().map(|byte| ((byte.memory, byte.address), byte.is_compare_swap)));
            }
            _ => {}
        }
    }
}
