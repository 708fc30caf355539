//! Reports for the tests of this module.

use consan_replay::{Barriers, Diagnosis, Extent, SourcePlace};

use super::finding::*;
use super::hint::{self, Context, Siblings};
use super::verdict::{Policy, judge};
use super::{Capture, Kernel, Report};
use crate::status::Status;

const KERNEL: &str = "reduce(int*, int const*)";

fn site(instruction: &str, offset: i64, line: u32, column: u32, text: &str) -> Site {
    let frame = Frame {
        function: KERNEL.into(),
        file: "/project/src/reduce.hip".into(),
        line,
        column,
        text: Some(text.into()),
    };
    Site { instruction: instruction.into(), offset, frames: vec![frame] }
}

fn access(operation: Operation, site: Site, thread: u32) -> Access {
    Access {
        operation,
        site,
        bytes: [512, 516],
        value: None,
        workgroup: [0; 3],
        wave: thread / 64,
        thread: [thread, 0, 0],
        barriers_passed: 0,
        wave_bytes: vec![[512, 768]],
        barrier_before: None,
        barrier_after: None,
        used_at: None,
        work: None,
    }
}

/// With the cures and the hint that the diagnosis gives.
pub fn hinted(mut finding: Finding, diagnosis: &Diagnosis, siblings: &[Finding]) -> Finding {
    let context = Context {
        diagnosis,
        site: &|_| Site::default(),
        wait: &|count| format!("s_waitcnt lgkmcnt({count})"),
        synchronises: false,
        siblings: &Siblings::new(siblings),
    };
    finding.cures = hint::cures(&finding, &context);
    Finding { hint: hint::race(&finding, &context), ..finding }
}

/// A barrier before the read of [`missing_barrier`].
pub fn barrier() -> Diagnosis {
    let (file, text) = ("/project/src/reduce.hip".into(), "  out[tid] = s[255 - tid];".into());
    Diagnosis::Barriers(Barriers {
        places: vec![SourcePlace { file, line: 8, side: Side::Before, column: None, needs_braces: false, text }],
        spans_grid: false,
        first: 0,
        crosses_passes: false,
        through: None,
        may_diverge: false,
        tried: Some(Extent::Whole),
    })
}

pub fn missing_barrier() -> Finding {
    let write = site("ds_write_b32 v1, v2", 92, 7, 10, "  s[tid] = in[tid];  // stage");
    let read = site("ds_read_b32 v2, v3", 136, 8, 14, "  out[tid] = s[255 - tid];");
    let lines = [(92, "ds_write_b32 v1, v2"), (100, "v_sub_u32_e32 v3, 0x3fc, v1"), (136, "ds_read_b32 v2, v3")];
    let finding = Finding {
        id: "9f2c41d07a6b0000".into(),
        check: Check::Races,
        kind: Kind::ReadWrite,
        cause: Cause::MissingBarrier,
        hint: String::new(),
        severity: Severity::Error,
        memory: Memory::Lds,
        kernel: KERNEL.into(),
        symbol: "_Z6reducePiPKi".into(),
        library: Some("/project/build/libkernels.so".into()),
        count: 128,
        includes_copies: false,
        ranks: [].into(),
        dispatch: Dispatch { index: 0, grid: [16, 1, 1], workgroup_size: [256, 1, 1], ..Dispatch::default() },
        labels: Labels::default(),
        argument: None,
        allocation: None,
        reach: None,
        accesses: vec![access(Operation::Write, write, 128), access(Operation::Read, read, 127)],
        overlap: [512, 516],
        variable: Some(Variable { name: "s".into(), bytes: [0, 1024] }),
        waves: 4,
        wait: None,
        fence: None,
        cures: Vec::new(),
        mispaired_barriers: Vec::new(),
        dropped_barrier: None,
        listing: lines
            .map(|(offset, text)| ListingLine { offset, instruction: text.into(), follows_gap: offset == 136 })
            .into(),
        suppressed_by: None,
        position: [0, 0],
    };
    hinted(finding, &barrier(), &[])
}

/// It has no debug information.
fn missing_wait() -> Finding {
    let mut finding =
        Finding { id: "51be00c2d1170000".into(), cause: Cause::MissingWait, variable: None, ..missing_barrier() };
    let barrier = Site { instruction: "s_barrier".into(), offset: 108, frames: Vec::new() };
    finding.accesses.iter_mut().for_each(|access| access.site.frames.clear());
    finding.accesses[0].barrier_after = Some(barrier.clone());
    (finding.accesses[1].barriers_passed, finding.accesses[1].barrier_before) = (1, Some(barrier.clone()));
    finding.listing.insert(2, ListingLine { offset: 108, instruction: "s_barrier".into(), follows_gap: false });
    finding.wait = Some(Wait { access: 0, instruction: "s_waitcnt lgkmcnt(0)".into(), before: barrier });
    hinted(finding, &Diagnosis::Wait { place: None, outstanding: 0, tried: Some(Extent::Whole) }, &[])
}

/// Both of its accesses are one inlined store.
pub fn equal_values() -> Finding {
    let mut store = site("ds_write_b32 v1, v2", 92, 30, 3, "  mark(flags);");
    let (function, file) = ("mark(int*)".into(), "/project/src/two words.h".into());
    store.frames.insert(0, Frame { function, file, line: 4, column: 10, text: Some("\tflag[0] = 1;".into()) });
    let mut finding = Finding {
        id: "07d3a9e4f5c80000".into(),
        kind: Kind::WriteWrite,
        severity: Severity::Warning,
        ..missing_barrier()
    };
    finding.accesses = [0, 64].map(|thread| access(Operation::Write, store.clone(), thread)).into();
    (finding.ranks, finding.dispatch.label) = ([0, 3].into(), Some("test_ops.py::test_reduce[256] (call)".into()));
    finding.labels.add(finding.dispatch.label.clone().into_iter().chain(["test_ops.py::test_sum (call)".into()]));
    finding.dispatch.device = Some(Device { number: 1, name: "AMD Instinct MI300X".into() });
    let caller = |function: &str, file: &str, line, text: Option<&str>| Frame {
        function: function.into(),
        file: file.into(),
        line,
        column: 0,
        text: text.map(Into::into),
    };
    finding.dispatch.launched_from = vec![
        caller("launch(int*)", "/project/build/libkernels.so", 0, None),
        caller("test_reduce", "/project/test_ops.py", 12, Some("    reduce(x)")),
    ];
    hinted(finding, &Diagnosis::Unknown, &[])
}

/// A write at each of these lines, by a wave of its own.
pub fn at_lines(lines: &[u32]) -> Finding {
    let write = |(wave, &line): (u32, &u32)| {
        access(Operation::Write, site("ds_write_b32 v1, v2", (8 * wave).into(), line, 3, "  s[i] = x;"), 64 * wave)
    };
    Finding { accesses: (0..).zip(lines).map(write).collect(), ..missing_barrier() }
}

/// It has yet to be judged.
pub fn clean() -> Report {
    let kernel = |name: &str, symbol: &str, code: &str| Kernel {
        name: name.into(),
        symbol: symbol.into(),
        target: "gfx942".into(),
        code: code.into(),
        dispatches: 4,
        sites: 5,
        instrumented: 5,
        accesses: 32_768,
    };
    let mut report = Report {
        program_status: Some(Status::CLEAN),
        checks: [Check::Races].into(),
        kernels: vec![kernel(KERNEL, "_Z6reducePiPKi", "4d1c07be92a3f658")],
        capture: Capture { hooked_processes: 1, ..Capture::default() },
        analysis: Some("c0a1e57b3d9f2846".into()),
        ..Report::new()
    };
    report.consolidate();
    report
}

fn judged(mut report: Report) -> Report {
    judge(&mut report, Policy::default());
    report
}

pub fn racy() -> Report {
    let known = Finding {
        id: "e8806f1b2c4d0000".into(),
        suppressed_by: Some("known:2: id:e8806f1b2c4d0000".into()),
        ..missing_barrier()
    };
    let mut report = clean();
    report.kernels.push(Kernel {
        name: "scan".into(),
        symbol: "scan".into(),
        code: "77a0b3c5d2e19f04".into(),
        ..report.kernels[0].clone()
    });
    report.consolidate();
    report.findings = vec![missing_barrier(), missing_wait(), equal_values()];
    (report.suppressed, report.unmatched_suppressions) = (vec![known], vec!["known:3: kernel:sort".into()]);
    judged(report)
}

pub fn empty() -> Report {
    judged(Report { program_status: Some(Status::CLEAN), target: Some("gfx942".into()), ..Report::new() })
}

/// Every free text tries to steer a terminal, forge a line and inject markup.
pub fn hostile() -> Report {
    fn spoil(key: &str, value: &mut serde_json::Value) {
        const WORDS: [&str; 9] =
            ["position", "verdict", "checks", "check", "kind", "cause", "severity", "memory", "operation"];
        match value {
            serde_json::Value::String(text) if !WORDS.contains(&key) => {
                text.push_str("\x1b[2J\u{9b}\u{202e}\0\nconsan: forged</script><!--<b>]]>&\"");
            }
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| spoil(key, item)),
            serde_json::Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| spoil(key, field)),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(Report { reasons: vec!["cut".into()], ..racy() }).unwrap();
    spoil("", &mut value);
    serde_json::from_value(value).unwrap()
}
