//! Rule 4: which tests of a counter's result each lane goes on to pass.

use consan_trace::active_lanes;
use consan_trace::table::{CounterId, Spread};

use super::events::{Event, Instruction};

struct Execution {
    time: usize,
    exec: u64,
    spread: Spread,
    barriers: usize,
}

/// Each instruction, with its time and the number of barriers before it.
fn instructions(events: &[Event]) -> impl Iterator<Item = (usize, usize, &Instruction)> {
    let mut barriers = 0;
    events.iter().enumerate().filter_map(move |(time, event)| {
        barriers += usize::from(matches!(event, Event::Pass));
        if let Event::Instruction(instruction) = event { Some((time, barriers, instruction)) } else { None }
    })
}

fn executions(events: &[Event], id: CounterId) -> Vec<Execution> {
    let execution = |(time, barriers, instruction): (_, _, &Instruction)| {
        let counter = instruction.intents[0].counter.filter(|counter| counter.id == id && instruction.exec != 0)?;
        Some(Execution { time, exec: instruction.exec, spread: counter.spread, barriers })
    };
    instructions(events).filter_map(execution).collect()
}

/// `waves` are those of one workgroup.
pub fn mark_conditions(waves: &mut [Vec<Event>]) {
    // The wave and time of an execution, some lanes, and a test.
    let mut passed = Vec::new();
    for (wave, events) in waves.iter().enumerate() {
        for (time, barriers, instruction) in instructions(events) {
            let mut lanes: Vec<_> = instruction.bytes.iter().filter(|it| it.is_checked).map(|it| it.lane).collect();
            lanes.dedup();
            for (part, lane) in lanes {
                for guard in &instruction.intents[part].guards {
                    let mut own = executions(events, guard.counter);
                    own.retain(|execution| execution.time < time);
                    if let Some(last) = own.last().filter(|last| last.spread != Spread::Lane) {
                        passed.push((wave, last.time, !0, guard.condition));
                    } else if let Some(last) = own.iter().rfind(|execution| execution.exec >> lane & 1 == 1) {
                        passed.push((wave, last.time, 1 << lane, guard.condition));
                    }
                    for (other, events) in waves.iter().enumerate().filter(|_| own.is_empty()) {
                        let mut shared = executions(events, guard.counter);
                        shared.retain(|execution| execution.spread == Spread::Workgroup);
                        let handed_on = shared.iter().rfind(|execution| execution.barriers < barriers);
                        passed.extend(handed_on.or(shared.first()).map(|it| (other, it.time, !0, guard.condition)));
                    }
                }
            }
        }
    }
    for (wave, time, lanes, condition) in passed {
        if let Event::Instruction(instruction) = &mut waves[wave][time] {
            instruction.conditions.extend(active_lanes(lanes).map(|lane| (lane, condition)));
        }
    }
}
