//! What to change to mend a finding.

use std::collections::BTreeSet;

use super::english::listed;
use super::finding::{Access, Cause, Finding, Frame, Memory, Operation, Severity, Site, Wait};

/// What a hint may know of its kernel's other findings.
#[derive(Default)]
pub struct Siblings {
    /// The offsets of the stores that race with themselves.
    contended: BTreeSet<i64>,
}

impl Siblings {
    pub fn new(findings: &[Finding]) -> Self {
        let contended = findings.iter().filter_map(|finding| match &finding.accesses[..] {
            [one, other] if one.site.offset == other.site.offset => Some(one.site.offset),
            _ => None,
        });
        Self { contended: contended.collect() }
    }
}

pub fn race(finding: &Finding, siblings: &Siblings) -> String {
    let is_contended = siblings.contended.contains(&finding.accesses[0].site.offset);
    let [first, second] = in_execution_order(&finding.accesses);
    let [first_frame, second_frame] = parting_frames(&first.site, &second.site);
    let name = |access: &Access, frame: Option<&Frame>| {
        format!("the {} at {}", access.operation, frame.map_or_else(|| access.site.place(), Frame::place))
    };
    let (earlier, later) = (name(first, first_frame), name(second, second_frame));
    let barrier = barrier_in(first_frame);
    let lines = first_frame.zip(second_frame).filter(|(a, b)| a.file == b.file).map(|(a, b)| a.line.cmp(&b.line));
    let is_one_line = lines.is_some_and(|order| order.is_eq()) || first.site.offset == second.site.offset;
    let is_reversed = lines.is_some_and(|order| order.is_gt());
    let reads = finding.accesses.iter().any(|access| access.operation == Operation::Read);

    if let Some(dropped) = &finding.dropped_barrier {
        format!("the barrier at {} is needed: without it, nothing orders {earlier} and {later}", dropped.place())
    } else if let Some(wait) = &finding.wait {
        missing_wait(finding, wait)
    } else if finding.cause == Cause::LaneCollision {
        let values = values(finding).map(|values| format!(", such as {values},")).unwrap_or_default();
        format!(
            "lanes of {earlier} store different values{values} to the same bytes, and any of them may win; give each thread \
             its own element, let one thread store, or use an atomic"
        )
    } else if finding.severity == Severity::Warning {
        let pair = if earlier == later { format!("two runs of {earlier}") } else { format!("{earlier} and {later}") };
        format!(
            "{pair} are unordered, but agreed on the value this time; if they can ever differ, let one thread store \
             and put {barrier} after it"
        )
    } else if finding.memory == Memory::Global && first.workgroup != second.workgroup {
        format!(
            "{earlier} and {later} are in different workgroups, which no barrier orders; put `grid.sync()` between \
             them, use atomics on both sides, or split the kernel in two"
        )
    } else if finding.accesses.iter().any(|access| access.operation == Operation::Atomic) {
        format!("no barrier lies between {earlier} and {later}; put {barrier} between them, or make both atomic")
    } else if is_one_line && reads && is_contended {
        format!(
            "several waves update the same bytes at {}; use an atomic, or give each its own element",
            first.site.place()
        )
    } else if is_one_line && reads {
        format!(
            "no barrier lies between the {} and {later}; in a loop, end each pass with {barrier}; if threads overwrite \
             what others read in the same pass, read into a local and put a barrier before the write",
            first.operation
        )
    } else if is_one_line {
        format!(
            "two waves run {earlier} on the same bytes; give each its own element, let one thread store, or use an \
             atomic; if they are in different passes of a loop, end each pass with {barrier}"
        )
    } else if is_reversed && has_barrier_between(first, first_frame.zip(second_frame)) {
        format!(
            "no barrier lies between {earlier} and {later}, which a loop's next pass can reach; put {barrier} \
             between them, where every thread of the workgroup reaches it"
        )
    } else {
        let (earlier, later) = if is_reversed { (later, earlier) } else { (earlier, later) };
        format!(
            "no barrier lies between {earlier} and {later}; put {barrier} between them, where every thread of the \
             workgroup reaches it"
        )
    }
}

/// `4 (0x4) and 5 (0x5)`.
fn values(finding: &Finding) -> Option<String> {
    let bytes = finding.overlap[1] - finding.overlap[0];
    let show = |access: &Access| {
        let hex = access.value.as_ref()?;
        let number = u128::from_str_radix(hex.strip_prefix("0x")?, 16).ok()?;
        Some(likely_meaning(number, bytes).map_or(hex.clone(), |meaning| format!("{meaning} ({hex})")))
    };
    finding.accesses.iter().map(show).collect::<Option<Vec<_>>>().map(listed)
}

/// The code does not say a value's type, but small integers and everyday floats have different bits.
fn likely_meaning(number: u128, bytes: u64) -> Option<String> {
    let (integer, float, shown) = match bytes {
        1 | 2 => return Some(number.to_string()),
        4 => (
            i64::from(number as i32),
            f64::from(f32::from_bits(number as u32)),
            format!("{:?}", f32::from_bits(number as u32)),
        ),
        8 => (number as i64, f64::from_bits(number as u64), format!("{:?}", f64::from_bits(number as u64))),
        _ => return None,
    };
    if integer.unsigned_abs() < 1 << 24 {
        Some(integer.to_string())
    } else {
        (1e-12..1e12).contains(&float.abs()).then_some(shown)
    }
}

fn missing_wait(finding: &Finding, wait: &Wait) -> String {
    let access = &finding.accesses[wait.access];
    let mnemonic = wait.before.instruction.split(' ').next().unwrap_or_default();
    format!(
        "the {} at {} may still be in flight at the `{mnemonic}` at {}; put `{}` before that instruction",
        access.operation,
        access.site.place(),
        wait.before.place(),
        wait.instruction
    )
}

/// Code runs on from the last barrier, and reaches what lies before that barrier only by a loop's back edge.
fn in_execution_order(accesses: &[Access]) -> [&Access; 2] {
    let mut ordered = [&accesses[0], &accesses[1]];
    ordered.sort_by_key(|access| {
        let has_looped = access.barrier_before.as_ref().is_some_and(|barrier| access.site.offset < barrier.offset);
        (has_looped, access.site.offset)
    });
    ordered
}

/// Whether the access's last barrier stands between a lower and an upper line, so that only a loop joins them without it.
fn has_barrier_between(access: &Access, lines: Option<(&Frame, &Frame)>) -> bool {
    let mut frames = access.barrier_before.iter().flat_map(|barrier| &barrier.frames);
    lines.is_some_and(|(lower, upper)| {
        frames.any(|frame| frame.file == lower.file && (upper.line..=lower.line).contains(&frame.line))
    })
}

/// The lines of the function in which the two call chains part: a barrier belongs there, not in a helper.
fn parting_frames<'a>(first: &'a Site, second: &'a Site) -> [Option<&'a Frame>; 2] {
    let outermost_first = first.frames.iter().rev().zip(second.frames.iter().rev());
    let mut common = outermost_first.take_while(|(a, b)| a.function == b.function && !a.is_in_toolchain());
    match common.find(|(a, b)| a.line != b.line) {
        Some((a, b)) if a.line > 0 && b.line > 0 => [Some(a), Some(b)],
        _ => [first.own_frame(), second.own_frame()],
    }
}

fn barrier_in(frame: Option<&Frame>) -> &'static str {
    match frame.map(|frame| frame.file.rsplit('.').next().unwrap_or_default()) {
        Some("py") => "`tl.debug_barrier()`",
        Some("cl") => "`barrier(CLK_LOCAL_MEM_FENCE)`",
        Some("s" | "S" | "asm") => "`s_barrier`",
        None => "a barrier (`__syncthreads()`)",
        Some(_) => "`__syncthreads()`",
    }
}

#[cfg(test)]
mod tests {
    use super::super::sample;
    use super::*;

    fn hint_after(change: impl FnOnce(&mut Finding)) -> String {
        let mut finding = sample::missing_barrier();
        change(&mut finding);
        race(&finding, &Siblings::default())
    }

    #[test]
    fn a_barrier_between_the_lines_means_that_the_loop_needs_another() {
        let hint = hint_after(|finding| {
            let barrier = Site { offset: finding.accesses[0].site.offset + 4, ..finding.accesses[0].site.clone() };
            finding.accesses.iter_mut().for_each(|access| access.barrier_before = Some(barrier.clone()));
        });
        assert!(hint.contains("the read at reduce.hip:8 and the write at reduce.hip:7, which a loop's next"), "{hint}");
    }

    #[test]
    fn the_source_order_stands_when_the_compiler_has_moved_code() {
        let hint = hint_after(|finding| finding.accesses[0].site.offset = 1000);
        assert!(hint.contains("the write at reduce.hip:7 and the read at reduce.hip:8; put"), "{hint}");
    }

    #[test]
    fn a_value_is_shown_as_the_type_that_it_seems_to_have() {
        let meanings = [(0xffff_fffe, 4), (0x3dcc_cccd, 4), (0x4004 << 48, 8), (0x7f00_0001, 4), (200, 1), (1, 16)];
        let meanings = meanings.map(|(number, bytes)| likely_meaning(number, bytes).unwrap_or_default());
        assert_eq!(meanings, ["-2", "0.1", "2.5", "", "200", ""]);
    }

    #[test]
    fn a_shared_counter_needs_an_atomic() {
        let mut finding = sample::missing_barrier();
        finding.frames_mut().for_each(|frame| frame.line = 7);
        let siblings = Siblings { contended: [finding.accesses[0].site.offset].into() };
        assert!(race(&finding, &siblings).contains("at reduce.hip:7; use an atomic"));
    }

    #[test]
    fn the_barrier_goes_between_the_calls_and_not_into_the_helper() {
        let hint = hint_after(|finding| {
            let helper = Frame { function: "swap".into(), file: "util.h".into(), line: 3, ..Frame::default() };
            finding.accesses.iter_mut().for_each(|access| access.site.frames.insert(0, helper.clone()));
        });
        assert!(
            hint.contains("the write at reduce.hip:7 and the read at reduce.hip:8; put `__syncthreads()`"),
            "{hint}"
        );
    }

    #[test]
    fn the_advice_fits_the_language_and_the_scope() {
        let python = hint_after(|finding| finding.frames_mut().for_each(|frame| frame.file = "k.py".into()));
        assert!(python.contains("`tl.debug_barrier()`"), "{python}");
        let across =
            hint_after(|finding| (finding.memory, finding.accesses[1].workgroup) = (Memory::Global, [1, 0, 0]));
        assert!(across.contains("`grid.sync()`"), "{across}");
        let one_line = hint_after(|finding| finding.frames_mut().for_each(|frame| frame.line = 7));
        assert!(one_line.contains("end each pass with `__syncthreads()`"), "{one_line}");
    }
}
