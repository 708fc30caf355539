//! The report for a terminal, in the manner of rustc.

use std::iter;
use std::ops::Range;
use std::path::PathBuf;

use annotate_snippets::{Annotation, AnnotationKind, Element, Group, Level, Renderer, Snippet};

use super::summary::summary;
use crate::report::english::{counted, grouped};
use crate::report::source::{code_of, relative};
use crate::report::{
    Access, Call, Finding, Frame, Labels, Memory, Offset, Operation, Report, Severity, Work, by_source, wording,
};
use crate::status::Status;
use crate::terminal::printable;

/// How many findings are shown in full, and how many more get a line each.
const IN_FULL: usize = 5;
const IN_BRIEF: usize = 20;
/// How many reasons, frames or ranks are listed.
const LISTED: usize = 12;
/// Template instantiations can run to kilobytes.
const LONGEST_NAME: usize = 160;

/// Paths beneath `roots` are shown relative to them.
pub fn render(report: &Report, roots: &[PathBuf], has_colour: bool) -> String {
    let page = Page { roots, renderer: if has_colour { Renderer::styled() } else { Renderer::plain() } };
    let groups = by_source(&report.findings);
    let mut lines: Vec<_> = groups.iter().take(IN_FULL).map(|copies| page.finding(copies) + "\n").collect();
    for copies in groups.iter().skip(IN_FULL).take(IN_BRIEF) {
        lines.push(page.line(level(copies[0]), &format!("{}: {}", title(copies[0]), copies[0].places())));
    }
    if groups.len() > IN_FULL {
        let shown = format!("{IN_FULL} of {} are shown in full", counted(groups.len() as u64, "finding"));
        lines.push(page.line(Level::NOTE, &format!("{shown}; --html or --json has them all")));
    }
    let mut list = |level: Level<'static>, prefix: &str, texts: &[String]| {
        lines.extend(texts.iter().take(LISTED).map(|text| page.line(level.clone(), &format!("{prefix}{text}"))));
        if texts.len() > LISTED {
            lines.push(page.line(level, &format!("and {} more; --json has them all", texts.len() - LISTED)));
        }
    };
    list(if report.exit_status == Status::CLEAN { Level::NOTE } else { Level::ERROR }, "", &report.reasons);
    list(Level::WARNING, "this suppression matched nothing: ", &report.unmatched_suppressions);
    list(Level::NOTE, "", &report.notices);
    lines.push(format!("consan: {}\n", printable(&summary(report))));
    lines.join("\n")
}

/// Findings in full, without colour, for another format to quote.
pub fn quote<'a>(findings: impl IntoIterator<Item = &'a Finding>, roots: &[PathBuf]) -> String {
    let page = Page { roots, renderer: Renderer::plain() };
    Vec::from_iter(by_source(findings).iter().map(|copies| page.finding(copies))).join("\n\n")
}

type Quotation = Snippet<'static, Annotation<'static>>;

struct Page<'a> {
    roots: &'a [PathBuf],
    renderer: Renderer,
}

impl Page<'_> {
    fn line(&self, level: Level<'static>, text: &str) -> String {
        self.renderer.render(&[Group::with_title(level.primary_title(clean(text)))])
    }

    fn finding(&self, copies: &[&Finding]) -> String {
        let finding = copies[0];
        let (mut elements, mut notes): (Vec<Element>, Vec<String>) = Default::default();
        let quotations = self.source(finding);
        let has_source = quotations.is_some();
        elements.extend(quotations.unwrap_or_else(|| vec![disassembly(finding)]).into_iter().map(Element::from));
        for (frame, text) in finding
            .mispaired_barriers
            .iter()
            .filter_map(|site| site.own_frame())
            .filter_map(|frame| Some((frame, clean(frame.text.as_ref()?))))
        {
            let mark = AnnotationKind::Context
                .span(span(frame, &text, Operation::Write, false))
                .label("one of the mispaired barriers");
            elements.push(
                Snippet::source(text).path(self.path(frame)).line_start(frame.line as usize).annotation(mark).into(),
            );
        }
        notes.extend(location(finding));
        notes.extend(finding.accesses.iter().map(|access| self.access(access)));
        notes.dedup();
        if finding.accesses.iter().all(|access| access.work.is_none()) {
            notes.push(launch(finding));
            notes.extend(self.callers("launched from", &finding.dispatch.launched_from));
        }
        if let Some(allocation) = finding.allocation.as_ref().filter(|_| finding.memory == Memory::Global) {
            let size = counted(allocation.size, "byte");
            notes.push(self.call(&format!("{size} at {:#x} were allocated", allocation.start), &allocation.made_by));
            notes.extend(allocation.freed_by.iter().map(|call| self.call("they were freed", call)));
        }
        notes.extend(finding.dispatch.label.iter().map(|label| format!("label: {}", clean(label))));
        notes.extend(other_labels(copies));
        if !finding.ranks.is_empty() {
            let ranks = finding.ranks.iter().take(LISTED).map(u32::to_string);
            let rest = (finding.ranks.len() > LISTED).then(|| format!("and {} more", finding.ranks.len() - LISTED));
            notes.push(format!("ranks: {}", Vec::from_iter(ranks.chain(rest)).join(", ")));
        }
        let total = copies.iter().fold(0, |sum: u64, copy| sum.saturating_add(copy.count));
        let mut count = counted(total, wording::of(finding.check).counts);
        if finding.includes_copies {
            count += " in all of the compiler's copies";
        } else if copies.len() > 1 {
            count += &format!(" in {} of the compiler's copies", grouped(copies.len() as u64));
        }
        notes.push(format!("{count}; id:{}", clean(&finding.id)));
        elements.extend(notes.into_iter().map(|note| Level::NOTE.message(note).into()));
        elements.push(Level::HELP.message(clean(&finding.hint)).into());
        if !has_source && finding.accesses.iter().all(|access| access.site.frames.is_empty()) {
            elements.push(Level::HELP.message("compile with -g to see source lines").into());
        }
        let heading = level(finding).primary_title(clean(&title(finding))).id(finding.cause.to_string());
        self.renderer.render(&[heading.elements(elements)])
    }

    /// `None` unless the trace has every line.
    fn source(&self, finding: &Finding) -> Option<Vec<Quotation>> {
        let mut lines = Vec::new();
        for (access, kind) in annotated(finding) {
            let frame = match access.own_frame().filter(|frame| frame.text.is_some()) {
                None if access.copy().is_some() => continue,
                frame => frame?,
            };
            lines.push((frame, frame.text.as_deref()?, kind, access));
        }
        lines.sort_by_key(|(frame, ..)| (&frame.file, frame.line));
        let quotations = lines.chunk_by(|(a, ..), (b, ..)| a.file == b.file && b.line - a.line <= 1).map(|lines| {
            let (mut source, mut annotations) = (String::new(), Vec::new());
            for on_line in lines.chunk_by(|(a, ..), (b, ..)| a.line == b.line) {
                let text = on_line[0].1;
                for (frame, _, kind, access) in on_line {
                    let span = span(
                        frame,
                        text,
                        if access.copy().is_some() { Operation::Write } else { access.operation },
                        on_line.len() > 1,
                    );
                    let shown = |end: usize| source.len() + clean(&text[..end]).len();
                    annotations.push(kind.span(shown(span.start)..shown(span.end)).label(label(finding, access)));
                }
                source += &(clean(text) + "\n");
            }
            let first = lines[0].0;
            Snippet::source(source).path(self.path(first)).line_start(first.line as usize).annotations(annotations)
        });
        Some(quotations.collect())
    }

    fn access(&self, access: &Access) -> String {
        if let Some(work) = &access.work {
            return self.work(access, work);
        }
        let ([start, end], is_barrier) = (access.bytes, access.operation == Operation::Barrier);
        let size = if is_barrier { String::new() } else { counted(end.saturating_sub(start), "byte") + " " };
        let mut text = format!(
            "{}: `{}` at {}, {size}after {}",
            access.operation,
            clean(&access.site.instruction),
            Offset(access.site.offset),
            counted(access.barriers_passed.into(), "barrier"),
        );
        if let Some(used_at) = access.used_at.as_ref().filter(|site| site.place() != access.site.place()) {
            text += &format!("; its value is used at {}", clean(&used_at.place()));
        }
        // What lies beneath `__syncthreads` is the same every time.
        let inner = access.site.frames.iter().take_while(|frame| is_barrier && frame.is_in_toolchain()).count();
        let frames = &access.site.frames[if inner < access.site.frames.len() { inner } else { 0 }..];
        if frames.len() > 1 || frames.iter().any(|frame| frame.text.is_none()) {
            // The outermost frames are the user's own, so the cut is in the middle.
            let hidden = LISTED / 2..frames.len().saturating_sub(LISTED / 2);
            for (depth, frame) in frames.iter().enumerate() {
                let relation = match depth {
                    0 => "in",
                    _ if is_barrier => "called from",
                    _ => "inlined into",
                };
                if !hidden.contains(&depth) {
                    text += &format!(
                        "\n  {relation} `{}` at {}:{}",
                        clean(&shorten(&frame.function)),
                        self.path(frame),
                        frame.line
                    );
                } else if depth == hidden.start {
                    text += &format!("\n  ... {}", counted(hidden.len() as u64, "more frame"));
                }
            }
        }
        text
    }

    fn work(&self, access: &Access, work: &Work) -> String {
        let graph = if work.is_in_graph { " of a graph" } else { "" };
        let text = match &work.dispatch {
            Some(dispatch) => format!(
                "{}: `{}` at {}, in dispatch {}{graph} in {}",
                access.operation,
                clean(&access.site.instruction),
                Offset(access.site.offset),
                dispatch.index,
                work.stream_name()
            ),
            None => format!("{}: {}{graph} in {}", access.operation, clean(&work.name()), work.stream_name()),
        };
        let relation = if work.dispatch.is_some() { "  launched from" } else { "  called from" };
        Vec::from_iter([text].into_iter().chain(self.callers(relation, &work.called_from))).join("\n")
    }

    fn call(&self, deed: &str, Call { call, frames }: &Call) -> String {
        let text = format!("{deed} by `{}`", clean(call));
        Vec::from_iter([text].into_iter().chain(self.callers("  called from", frames))).join("\n")
    }

    fn callers(&self, first: &str, frames: &[Frame]) -> Option<String> {
        let lines = frames.iter().enumerate().map(|(depth, frame)| {
            let relation = if depth == 0 { first } else { "  called from" };
            let line = if frame.line == 0 { String::new() } else { format!(":{}", frame.line) };
            let text = frame.text.as_deref().map(|text| format!(": {}", clean(&shorten(text.trim()))));
            let function = clean(&shorten(&frame.function));
            format!("{relation} `{function}` at {}{line}{}", self.path(frame), text.unwrap_or_default())
        });
        (!frames.is_empty()).then(|| Vec::from_iter(lines).join("\n"))
    }

    fn path(&self, frame: &Frame) -> String {
        clean(relative(&frame.file, self.roots))
    }
}

/// The first access is the primary one.
fn annotated(finding: &Finding) -> impl Iterator<Item = (&Access, AnnotationKind)> {
    finding.accesses.iter().zip(iter::once(AnnotationKind::Primary).chain(iter::repeat(AnnotationKind::Context)))
}

fn disassembly(finding: &Finding) -> Quotation {
    let (mut source, mut annotations) = (String::new(), Vec::new());
    for line in &finding.listing {
        if line.follows_gap {
            source += "...\n";
        }
        source += &format!("{:<8} ", Offset(line.offset));
        let start = source.len();
        source += &clean(&line.instruction);
        for (access, kind) in annotated(finding) {
            let is_listed = access.work.as_ref().is_none_or(|work| work.kernel.as_ref() == Some(&finding.kernel));
            if is_listed && access.site.offset == line.offset {
                annotations.push(kind.span(start..source.len()).label(label(finding, access)));
            }
        }
        source.push('\n');
    }
    Snippet::source(source).line_numbering(false).fold(false).annotations(annotations)
}

/// A read's column is that of its term. A store's is that of its `=`, which says little by itself.
fn span(frame: &Frame, text: &str, operation: Operation, shares_line: bool) -> Range<usize> {
    let code = code_of(text, &frame.file);
    let line = code.len() - code.trim_start().len()..code.len();
    let column = (frame.column as usize).checked_sub(1).filter(|column| line.contains(column));
    match column.and_then(|start| Some(start..start + term_length(code.get(start..)?))) {
        Some(term) if operation == Operation::Read => term,
        Some(term) if shares_line => line.start..term.end,
        _ => line,
    }
}

/// Up to the first space or separator outside brackets.
fn term_length(code: &str) -> usize {
    let mut depth = 0;
    let ends = |&(_, c): &(usize, char)| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        depth < 0 || (depth == 0 && " \t;,".contains(c))
    };
    code.char_indices().find(ends).map_or(code.len(), |(at, _)| at)
}

fn label(finding: &Finding, access: &Access) -> String {
    if let Some(work) = &access.work {
        return format!("{} in {}", access.operation, work.stream_name());
    }
    let mut label = format!("{} in wave {}", access.action(), access.wave);
    if only_workgroup(finding).is_none() {
        label += &format!(" of workgroup {}", triple(access.workgroup));
    }
    label
}

fn only_workgroup(finding: &Finding) -> Option<[u32; 3]> {
    let first = finding.accesses.first()?.workgroup;
    finding.accesses.iter().all(|access| access.workgroup == first).then_some(first)
}

fn location(finding: &Finding) -> Option<String> {
    let [start, end] = finding.overlap;
    let touch = match finding.accesses.len() {
        1 => "it touches",
        2 => "both touch",
        _ => "all touch",
    };
    (start < end).then(|| match (finding.memory, &finding.variable) {
        (Memory::Global, _) => {
            let argument = finding.argument.as_ref().map(|argument| clean(&format!(", at {argument}")));
            format!("{touch} global addresses {start:#x}..{end:#x}{}", argument.unwrap_or_default())
        }
        (Memory::Lds, None) => format!("{touch} LDS bytes {start}..{end}"),
        (Memory::Lds, Some(variable)) => {
            let offset = start.saturating_sub(variable.bytes[0]);
            format!("{touch} LDS bytes {start}..{end}, at byte {offset} of `{}`", clean(&shorten(&variable.name)))
        }
    })
}

fn launch(finding: &Finding) -> String {
    let dispatch = &finding.dispatch;
    let size = |[x, y, z]: [u32; 3]| format!("{x}x{y}x{z}");
    let workgroup = only_workgroup(finding).map(|only| format!(", in workgroup {}", triple(only))).unwrap_or_default();
    let (grid, threads) = (size(dispatch.grid), size(dispatch.workgroup_size));
    let device = dispatch.device.as_ref().map(|device| clean(&format!(" on {device}"))).unwrap_or_default();
    format!("dispatch {}{device}: {grid} workgroups of {threads} threads{workgroup}", dispatch.index)
}

fn other_labels(copies: &[&Finding]) -> Option<String> {
    let all = Labels::from_iter(copies.iter().flat_map(|copy| copy.labels.clone()));
    let others = Vec::from_iter(all.iter().filter(|&label| Some(label) != copies[0].dispatch.label.as_ref()));
    let bound = if all.iter().len() == Labels::MOST { "at least " } else { "" };
    let rest = (others.len() > LISTED).then(|| format!("and {bound}{} more", others.len() - LISTED));
    let lines = others.iter().take(LISTED).map(|label| clean(label)).chain(rest);
    (!others.is_empty()).then(|| format!("also under: {}", Vec::from_iter(lines).join("\n  ")))
}

fn title(finding: &Finding) -> String {
    finding.kernels().fold(wording::title(finding), |title, kernel| title.replace(kernel, &shorten(kernel)))
}

fn level(finding: &Finding) -> Level<'static> {
    match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    }
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x}, {y}, {z})")
}

fn shorten(name: &str) -> String {
    name.char_indices().nth(LONGEST_NAME).map_or_else(|| name.to_owned(), |(end, _)| format!("{}...", &name[..end]))
}

fn clean(text: &str) -> String {
    printable(&text.replace('\t', "    ")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn a_thousand_findings_fit_on_a_few_screens() {
        let finding = |number: u64| Finding { id: format!("{number:012x}0000"), ..sample::missing_barrier() };
        let text = render(&Report { findings: (0..1000).map(finding).collect(), ..sample::racy() }, &[], false);
        assert!(
            text.lines().count() < 120 && text.contains("5 of 1,000 findings") && text.contains("found 1,000 races")
        );
    }

    #[test]
    fn odd_lines_and_columns_are_quoted_without_harm() {
        let long = format!("{} s[i] = é[j];", "x = y; ".repeat(500));
        for text in ["", "\t", "// only a comment", "é\u{301}\t漢 = s[", &long] {
            for (column, line) in [(0, 1), (2, 7), (5, u32::MAX), (3509, 7), (u32::MAX, 7)] {
                let mut finding = sample::missing_barrier();
                finding
                    .frames_mut()
                    .for_each(|frame| (frame.text, frame.column, frame.line) = (Some(text.into()), column, line));
                assert!(quote([&finding], &[]).contains("write by thread"), "{text:?} at {column}");
            }
        }
    }
}
