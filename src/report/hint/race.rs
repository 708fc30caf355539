//! The hints of the check `races`. Only what replay has tried is said to work.

use consan_replay::{Barriers, Diagnosis, Extent, SourcePlace};

use super::context::Context;
use super::language::Language;
use super::values::values;
use crate::report::english::listed;
use crate::report::finding::{Access, Cause, Cure, Fence, FenceSide, Finding, Frame, Operation, Severity, Site, Wait};
use crate::report::source::{code_of, file_name};

pub fn race(finding: &Finding, context: &Context) -> String {
    let [first, second] = match context.diagnosis {
        Diagnosis::Barriers(barriers) => [barriers.first, 1 - barriers.first].map(|index| &finding.accesses[index]),
        _ => in_execution_order(&finding.accesses),
    };
    let frames = parting_frames(&first.site, &second.site);
    let name = |access: &Access, frame: Option<&Frame>| {
        format!("the {} at {}", access.operation, frame.map_or_else(|| access.site.place(), Frame::place))
    };
    let (earlier, later) = (name(first, frames[0]), name(second, frames[1]));
    let race = Race { finding, context, language: Language::of(finding), first, second, frames, earlier, later };
    let is_unsure = |access: &Access| access.operation != Operation::Atomic && access.site.frames.is_empty();
    let caveat =
        "; or an atomic became a plain access here, as `atomicAdd(p, 0)` does, which only debug information shows";
    let may_be_atomic =
        finding.cause == Cause::MissingBarrier && race.has_atomic() && finding.accesses.iter().any(is_unsure);
    race.hint() + if may_be_atomic { caveat } else { "" }
}

struct Race<'a> {
    finding: &'a Finding,
    context: &'a Context<'a>,
    language: &'a Language,
    /// The accesses, in the order that they should have.
    first: &'a Access,
    second: &'a Access,
    frames: [Option<&'a Frame>; 2],
    /// Their names, as `the write at k.hip:7`.
    earlier: String,
    later: String,
}

impl Race<'_> {
    fn hint(&self) -> String {
        let Self { finding, language, earlier, later, .. } = self;
        if let Some(dropped) = &finding.dropped_barrier {
            return format!(
                "the barrier at {} is needed: without it, nothing orders {earlier} and {later}",
                dropped.place()
            );
        }
        if let Some(wait) = &finding.wait {
            return self.missing_wait(wait);
        }
        if let Some(fence) = finding.fence {
            return self.missing_fence(fence);
        }
        if finding.cause == Cause::LostUpdate {
            return format!(
                "lanes of {earlier} each update the same bytes from the same old value, so only one update survives; \
                 use {}, or let one thread update each element",
                language.atomic_update
            );
        }
        if finding.cause == Cause::LaneCollision && finding.severity == Severity::Warning {
            return format!(
                "lanes of {earlier} store a reduction's result to the same bytes, each rounded in its own way, and any \
                 of them may win; if the last bits matter, let one lane store"
            );
        }
        if finding.cause == Cause::LaneCollision {
            let values = values(finding).map(|values| format!(", such as {values},")).unwrap_or_default();
            return format!(
                "lanes of {earlier} store different values{values} to the same bytes, and any of them may win; give each \
                 thread its own element, let one thread store, or use {}",
                language.atomic_update
            );
        }
        match self.context.diagnosis {
            _ if finding.severity == Severity::Warning => self.equal_values(),
            Diagnosis::Barriers(barriers) if !finding.cures.is_empty() => self.barriers(barriers),
            Diagnosis::Mispaired { number, barriers } => {
                self.mispaired(*number, barriers.map(|it| it.map(self.context.site)))
            }
            Diagnosis::Moved { access, barrier } => {
                self.moved(&finding.accesses[*access], &(self.context.site)(*barrier))
            }
            Diagnosis::UnevenBarriers([one, other]) => format!(
                "{earlier} and {later} are unordered, and the waves' barriers may be mispaired: they pair by count, and \
                 wave {} meets {one} but wave {} meets {other}; unless one has returned, let every thread of the \
                 workgroup meet the same barriers",
                finding.accesses[0].wave, finding.accesses[1].wave
            ),
            Diagnosis::NoBarrier { spans_workgroups: true, .. } => self.between_workgroups(),
            _ if self.first.workgroup != self.second.workgroup => self.between_workgroups(),
            Diagnosis::NoBarrier { obstacle: Some(obstacle), .. } if language.takes_statements => {
                self.obstructed(obstacle)
            }
            _ => self.untried(),
        }
    }

    /// `put ... before k.hip:8`, and what came of the trial.
    fn put(&self, tried: Option<Extent>) -> String {
        let cures = &self.finding.cures;
        let statement = cures[0].insert.trim_end_matches(';').replace("cooperative_groups::this_grid()", "grid");
        format!("put `{statement}` {}{}", listed(cures.iter().map(place)), self.outcome(tried))
    }

    fn outcome(&self, tried: Option<Extent>) -> String {
        let spans_grid = matches!(self.context.diagnosis, Diagnosis::Barriers(Barriers { spans_grid: true, .. }));
        let whose = if self.first.workgroup == self.second.workgroup && !spans_grid {
            "this workgroup"
        } else {
            "these workgroups"
        };
        match tried {
            Some(Extent::Whole) => format!("; with this, the run has no such race in {whose}"),
            Some(Extent::Part) => {
                format!("; with this, the run has no such race in the part of {whose} that was replayed")
            }
            None => "; replay could not confirm this".into(),
        }
    }

    fn barriers(&self, barriers: &Barriers) -> String {
        let Self { earlier, later, language: Language { groups, .. }, .. } = self;
        let pass = if barriers.crosses_passes { ", which a later pass of the loop reaches" } else { "" };
        let fault = match barriers.through.map(self.context.site) {
            _ if barriers.spans_grid => format!(
                "{earlier} and {later}{pass}{} run in different {groups}, which no barrier orders; split the kernel in \
                 two, or launch it cooperatively and",
                if pass.is_empty() { "" } else { "," }
            ),
            Some(through) => format!(
                "{earlier} and {later} are in different {groups}, and the atomic or poll at {} orders only its own \
                 wave, not the rest of its workgroup;",
                through.place()
            ),
            None => format!("no barrier lies between {earlier} and {later}{pass};"),
        };
        let caution = "; every thread got there this time, but the condition or loop around it depends on the thread";
        format!("{fault} {}{}", self.put(barriers.tried), if barriers.may_diverge { caution } else { "" })
    }

    fn equal_values(&self) -> String {
        let Self { earlier, later, .. } = self;
        let pair = if earlier == later { format!("two runs of {earlier}") } else { format!("{earlier} and {later}") };
        let advice = match self.context.diagnosis {
            Diagnosis::Barriers(barriers) if !self.finding.cures.is_empty() => self.put(barriers.tried),
            _ => "let only one thread store each element".into(),
        };
        format!("{pair} are unordered, but agreed on the value this time; if they can ever differ, {advice}")
    }

    /// `barriers` are in the order of the finding's accesses.
    fn mispaired(&self, number: u32, barriers: [Option<Site>; 2]) -> String {
        let Self { earlier, later, .. } = self;
        let waves = self.finding.accesses.iter().zip(barriers).map(|(access, barrier)| match barrier {
            Some(barrier) => format!("wave {}'s is at {}", access.wave, barrier.place()),
            None => format!("wave {} has none", access.wave),
        });
        format!(
            "{earlier} and {later} are unordered because the waves' barriers are mispaired: they pair by \
             count, and for barrier {number}, {}; let every thread of the workgroup meet the same barriers, outside \
             conditions and loops that depend on the thread",
            listed(waves)
        )
    }

    fn moved(&self, access: &Access, barrier: &Site) -> String {
        let (operation, at, barrier_at) = (access.operation, access.site.place(), barrier.place());
        let moved = format!("the compiler has moved the {operation} at {at} across the barrier at {barrier_at}");
        if !self.language.has_asm {
            format!("the source looks right, but {moved}; that is a fault of the compiler")
        } else if !is_fenced(barrier) {
            format!("{moved}, which a bare `s_barrier` does not forbid; use `{}` there", self.language.barrier)
        } else if operation == Operation::Read {
            format!(
                "the source looks right, but {moved}; read into a local `x`, and put `asm volatile(\"\" : \"+v\"(x))` \
                 between the read and the barrier, or read through a `volatile` pointer"
            )
        } else {
            format!("the source looks right, but {moved}; make the access through a `volatile` pointer")
        }
    }

    fn missing_wait(&self, wait: &Wait) -> String {
        let access = &self.finding.accesses[wait.access];
        let mnemonic = wait.before.instruction.split(' ').next().unwrap_or_default();
        let fault = format!(
            "the {} at {} may still be in flight at the `{mnemonic}` at {}",
            access.operation,
            access.site.place(),
            wait.before.place()
        );
        let (instruction, tried) = match *self.context.diagnosis {
            Diagnosis::Wait { outstanding, tried, .. } => ((self.context.wait)(outstanding), tried),
            _ => (wait.instruction.clone(), None),
        };
        let is_asm =
            access.site.frames.first().and_then(|frame| frame.text.as_ref()).is_some_and(|text| text.contains("asm"));
        let blame = match is_fenced(&wait.before) {
            true if is_asm => "; the compiler does not wait for inline assembly",
            true => "; the source looks right, since that barrier should wait, but the compiler has left the wait out",
            false => "",
        };
        match self.finding.cures.is_empty() {
            true => format!("{fault}{blame}; put `{instruction}` before that instruction{}", self.outcome(tried)),
            false => format!("{fault}{blame}; it needs `{instruction}`, so {}", self.put(tried)),
        }
    }

    fn missing_fence(&self, fence: Fence) -> String {
        let Language { groups, hand_over, .. } = self.language;
        let [write, other] = [fence.write, 1 - fence.write].map(|index| {
            let access = &self.finding.accesses[index];
            format!("the {} at {}", access.operation, access.site.place())
        });
        let unpublished = "the writer does not fence before it signals, so its data may not have left its cache";
        let stale = "the reader does not fence after it is signalled, so it may get old data from its cache";
        let fault = match fence.side {
            FenceSide::Writer => unpublished,
            FenceSide::Reader => stale,
            FenceSide::Both => "neither side fences, so the reader may get old data",
        };
        let advice = match (self.context.diagnosis, self.language.fence) {
            (Diagnosis::Fences { tried, .. }, _) if !self.finding.cures.is_empty() => self.put(*tried),
            (_, Some(statement)) => {
                let after =
                    (fence.side != FenceSide::Reader).then_some("between the write and the atomic that signals");
                let before =
                    (fence.side != FenceSide::Writer).then_some("between the atomic that is signalled and the read");
                format!("put `{statement}` {}", listed(after.into_iter().chain(before).map(str::to_owned)))
            }
            (_, None) => (*hand_over).to_owned(),
        };
        format!("{write} and {other} are ordered, but in different {groups}, and {fault}; {advice}")
    }

    fn between_workgroups(&self) -> String {
        let Self { earlier, later, language, .. } = self;
        let Language { groups, atomic_update, atomic_access, hand_over, .. } = language;
        let pair = if earlier == later { format!("two runs of {earlier}") } else { format!("{earlier} and {later}") };
        let advice = if self.has_atomic() {
            format!(
                "only one of them is atomic, so use {atomic_access} for the other, or do it in an earlier or later kernel"
            )
        } else if self.is_one_line() {
            let in_place =
                if self.first.operation == self.second.operation { "" } else { "write to a second buffer, " };
            format!("{in_place}give each its own elements, or use {atomic_update}")
        } else if self.context.synchronises {
            format!("no atomic of the kernel orders them either; {hand_over}; or use {atomic_access} on both sides")
        } else if let (Some(_), Diagnosis::Unknown) = (language.grid_barrier, self.context.diagnosis) {
            "split the kernel in two, put `grid.sync()` between them, or use atomics on both sides".into()
        } else {
            format!("give each its own elements, split the kernel in two, or use {atomic_update}")
        };
        format!("{pair} run in different {groups}, which no barrier orders; {advice}")
    }

    fn obstructed(&self, obstacle: &SourcePlace) -> String {
        let Self { earlier, later, .. } = self;
        format!(
            "no barrier lies between {earlier} and {later}, and none can go inside `{}` at {}:{}, since threads differ \
             there; split it, or make it the same for all threads with a condition inside, so that all can meet `{}` \
             between the two",
            code_of(&obstacle.text, &obstacle.file).trim().trim_end_matches([' ', '{']),
            file_name(&obstacle.file),
            obstacle.line,
            self.language.barrier
        )
    }

    /// No barrier could be tried, or none worked.
    fn untried(&self) -> String {
        let Self { earlier, later, first, language: Language { barrier, atomic_update, .. }, .. } = self;
        let reads = self.finding.accesses.iter().any(|access| access.operation == Operation::Read);
        let has_failed =
            matches!(self.context.diagnosis, Diagnosis::NoBarrier { .. }) && self.language.takes_statements;
        let or_loop =
            |text: &str| if has_failed { String::new() } else { format!("; {text}, end each pass with `{barrier}`") };
        if self.is_one_line() && !self.has_atomic() {
            return match reads {
                true if self.context.siblings.is_contended(&self.finding.accesses[0].site) => format!(
                    "several waves update the same bytes at {}; use {atomic_update}, or give each its own element",
                    first.site.place()
                ),
                true => format!(
                    "no barrier lies between the {} and {later}; if threads overwrite what others read, read into a \
                     local, and put `{barrier}` before the write; in a loop, end each pass with another",
                    first.operation
                ),
                false => format!(
                    "two waves run {earlier} on the same bytes; give each its own element, let one thread store, or use \
                     {atomic_update}{}",
                    or_loop("if they are in different passes of a loop")
                ),
            };
        }
        let or_atomic = if self.has_atomic() { ", or make both atomic" } else { "" };
        if has_failed {
            return format!(
                "no barrier lies between {earlier} and {later}, and no place was found where one that every thread \
                 reaches would order them; if different threads take different branches, end the one before \
                 `{barrier}` and begin the other after it{or_atomic}"
            );
        }
        let is_reversed = self.lines().is_some_and(|order| order.is_gt());
        let is_looped = is_reversed && has_barrier_between(first, self.frames[0].zip(self.frames[1]));
        let (earlier, later) = if is_reversed && !is_looped { (later, earlier) } else { (earlier, later) };
        format!(
            "no barrier lies between {earlier} and {later}{}; put `{barrier}` between them, where every thread of the \
             workgroup reaches it{or_atomic}",
            if is_looped { ", which a loop's next pass can reach" } else { "" }
        )
    }

    fn has_atomic(&self) -> bool {
        self.finding.accesses.iter().any(|access| access.operation == Operation::Atomic)
    }

    fn lines(&self) -> Option<std::cmp::Ordering> {
        self.frames[0].zip(self.frames[1]).filter(|(a, b)| a.file == b.file).map(|(a, b)| a.line.cmp(&b.line))
    }

    fn is_one_line(&self) -> bool {
        self.lines().is_some_and(|order| order.is_eq()) || self.first.site.offset == self.second.site.offset
    }
}

/// `before k.hip:8`.
fn place(cure: &Cure) -> String {
    let column = cure.column.map(|column| format!(":{column}")).unwrap_or_default();
    let braces = if cure.needs_braces { " (in braces with that statement)" } else { "" };
    format!("{} {}:{}{column}{braces}", cure.position, file_name(&cure.file), cure.line)
}

/// Whether the barrier is the language's own, which orders memory too.
fn is_fenced(barrier: &Site) -> bool {
    barrier
        .frames
        .iter()
        .any(|frame| ["__syncthreads", "__work_group_barrier"].iter().any(|name| frame.function.starts_with(name)))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::finding::Memory;
    use crate::report::sample;

    fn hint_after(change: impl FnOnce(&mut Finding)) -> String {
        let mut finding = sample::missing_barrier();
        change(&mut finding);
        sample::hinted(finding, &Diagnosis::Unknown, &[]).hint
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
    fn a_shared_counter_needs_an_atomic() {
        let mut finding = sample::missing_barrier();
        finding.frames_mut().for_each(|frame| frame.line = 7);
        let contended = Finding { accesses: vec![finding.accesses[0].clone(); 2], ..finding.clone() };
        assert!(
            sample::hinted(finding, &Diagnosis::Unknown, &[contended]).hint.contains("at reduce.hip:7; use an atomic")
        );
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
        assert!(one_line.contains("read into a local"), "{one_line}");
    }

    #[test]
    fn openmp_gets_directives_and_no_statement() {
        for workgroup in [[0; 3], [1, 0, 0]] {
            let mut finding =
                Finding { symbol: "__omp_offloading_fd01_2a_main_l12".into(), ..sample::missing_barrier() };
            finding.accesses[1].workgroup = workgroup;
            let Finding { hint, cures, .. } = sample::hinted(finding, &sample::barrier(), &[]);
            assert!(hint.contains("`#pragma omp ") && cures.is_empty(), "{hint}");
            assert!(["__syncthreads", "grid.sync", "with this"].iter().all(|word| !hint.contains(word)), "{hint}");
        }
    }
}
