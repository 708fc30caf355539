//! Turns replay's findings, which are indices into a site table, into findings that stand on their own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use consan_isa::Target;
use consan_replay::{self as replay, Diagnosis, KernelAnalysis};
use consan_trace::table::{self, Counter, KernelTable, SiteId, SiteKind};
use consan_trace::{CallStack, Launch, LoggedCall};

use super::finding::*;
use super::hint::{Context, Siblings, cures};
use super::id::{Namer, id, with_call};
use super::source::tidy;
use super::wording;

/// How many instructions a listing shows on each side of an access.
const CONTEXT: usize = 2;
/// How many of the barriers between the accesses a listing shows.
const BARRIERS: usize = 4;
/// Lines of a listing that are further apart than the longest instruction are not neighbours.
const LONGEST_INSTRUCTION: u64 = 12;

pub fn describe(analysis: &KernelAnalysis) -> Vec<Finding> {
    let mut codes = Codes::new();
    for access in analysis.findings.iter().flat_map(|finding| &finding.accesses) {
        codes.entry(Arc::as_ptr(&access.dispatch.table)).or_insert_with(|| Code::new(&access.dispatch.table));
    }
    let dropped_barrier = analysis.dropped_barrier.map(|barrier| site(&analysis.table, barrier));
    let mut findings = Vec::from_iter(analysis.findings.iter().map(|found| finding(found, &codes)));
    let siblings = Siblings::new(&findings);
    for (finding, found) in findings.iter_mut().zip(&analysis.findings) {
        let table = &found.accesses[0].dispatch.table;
        let counter = found.missing_wait.map_or(Counter::Lds, |wait| wait.counter);
        let context = Context {
            diagnosis: &found.diagnosis,
            site: &|id| site(table, id),
            wait: &|outstanding| wait_instruction(table, counter, outstanding),
            synchronises: table.has_tickets,
            siblings: &siblings,
        };
        finding.cures = cures(finding, &context);
        finding.dropped_barrier.clone_from(&dropped_barrier);
        finding.hint = (wording::of(finding.check).hint)(finding, &context);
    }
    findings
}

/// What is worked out once for each table.
struct Code<'a> {
    namer: Namer<'a>,
    /// By offset.
    instructions: BTreeMap<i64, &'a str>,
}

type Codes<'a> = HashMap<*const KernelTable, Code<'a>>;

impl<'a> Code<'a> {
    fn new(table: &'a KernelTable) -> Self {
        let listed = table.listing.iter().map(|line| (line.offset, line.instruction.as_str()));
        let sites = table.sites.iter().map(|site| (site.offset, site.instruction.as_str()));
        Self { namer: Namer::new(table), instructions: listed.chain(sites).collect() }
    }
}

/// With no hint and no cure yet.
fn finding(found: &replay::Finding, codes: &Codes) -> Finding {
    let info = &*found.accesses[0].dispatch;
    let replay::DispatchInfo { position, table, launch, library, .. } = info;
    let namer = |access: &replay::Access| &codes[&Arc::as_ptr(&access.dispatch.table)].namer;
    let check = found.cause.check();
    let mut id = id(check, found.accesses.iter().map(|it| (namer(it), it.site, &it.calls[..], it.operation)));
    let mut accesses = Vec::from_iter(found.accesses.iter().map(access));
    for (side, own) in found.stream_race.iter().flat_map(|race| &race.accesses).enumerate() {
        if own.actor.dispatch.is_none() {
            let LoggedCall { call, called_from, .. } = &*own.actor.call;
            id = with_call(&id, &call.name, called_from.as_ref().and_then(|stack| stack.frames.first()));
            let (operation, bytes) = (own.operation, bytes(&own.bytes));
            accesses.insert(side, Access { operation, site: Site::default(), bytes, ..accesses[0].clone() });
        }
        accesses[side].work = Some(work(&own.actor));
    }
    Finding {
        id,
        check,
        kind: found.kind,
        cause: found.cause,
        hint: String::new(),
        severity: found.severity,
        memory: found.memory,
        kernel: table.demangled.clone(),
        symbol: table.name.clone(),
        library: (!library.is_empty()).then(|| library.clone()),
        count: found.count,
        includes_copies: found.includes_copies,
        ranks: found.ranks.clone(),
        labels: found.labels.clone(),
        dispatch: dispatch(info),
        accesses,
        overlap: bytes(&found.overlap),
        variable: variable(table, found),
        argument: argument(launch, found),
        allocation: allocation(found),
        reach: found.bad_bytes.as_ref().and_then(replay::BadBytes::reach).map(bytes),
        waves: launch.waves_in_workgroup([0; 3], table.wave_size) as u32,
        wait: found.missing_wait.map(|missing| wait(table, missing)),
        fence: found.missing_fence.map(|missing| Fence { write: missing.write, side: missing.side }),
        cures: Vec::new(),
        mispaired_barriers: match found.diagnosis {
            Diagnosis::Mispaired { barriers, .. } => barriers.into_iter().flatten().map(|id| site(table, id)).collect(),
            _ => Vec::new(),
        },
        dropped_barrier: None,
        listing: listing(table, &codes[&Arc::as_ptr(table)].instructions, found),
        suppressed_by: found
            .accesses
            .iter()
            .any(|it| it.dispatch.launch.expects_race)
            .then(|| Finding::EXPECTED.to_owned()),
        position: [position.trace, position.dispatch],
    }
}

fn dispatch(replay::DispatchInfo { launch, launched_from, .. }: &replay::DispatchInfo) -> Dispatch {
    Dispatch {
        index: launch.index,
        grid: launch.grid(),
        workgroup_size: launch.workgroup_size,
        label: launch.label.clone(),
        device: launch.device.as_ref().map(|gpu| Device { number: gpu.number, name: gpu.name.clone() }),
        launched_from: stack(launched_from),
    }
}

fn stack(stack: &Option<Arc<CallStack>>) -> Vec<Frame> {
    stack.iter().flat_map(|stack| &stack.frames).map(frame).collect()
}

fn work(replay::Actor { stream, call, dispatch: launched }: &replay::Actor) -> Work {
    Work {
        kernel: launched.as_ref().map(|info| info.table.demangled.clone()),
        dispatch: launched.as_deref().map(dispatch),
        copy: launched.is_none().then(|| call.call.name.clone()),
        stream: stream.number,
        stream_device: stream.device,
        is_blocking: stream.is_blocking,
        is_in_graph: call.call.name == "hipGraphLaunch",
        called_from: stack(launched.as_ref().map_or(&call.called_from, |info| &info.launched_from)),
    }
}

fn block(found: &replay::Finding) -> Option<&replay::Block> {
    let of_race = || found.stream_race.as_ref()?.block.as_deref();
    found.bad_bytes.as_ref().map_or_else(of_race, |bad| bad.block.as_deref())
}

fn allocation(found: &replay::Finding) -> Option<Allocation> {
    if found.memory == Memory::Lds && found.bad_bytes.is_some() {
        let replay::DispatchInfo { launch, launched_from, .. } = &*found.accesses[0].dispatch;
        let made_by = Call { call: "launch".into(), frames: stack(launched_from) };
        return Some(Allocation { start: 0, size: launch.requested_lds_bytes().into(), made_by, freed_by: None });
    }
    let call = |logged: &LoggedCall| Call { call: logged.call.name.clone(), frames: stack(&logged.called_from) };
    let replay::Block { allocation, made_by, freed_by } = block(found).filter(|it| !it.made_by.call.name.is_empty())?;
    let (start, size) = (allocation.start, allocation.bytes);
    Some(Allocation { start, size, made_by: call(made_by), freed_by: freed_by.as_deref().map(call) })
}

pub fn site(table: &KernelTable, id: SiteId) -> Site {
    instruction(&table.sites[id.index()])
}

fn instruction(site: &table::Site) -> Site {
    Site { instruction: site.instruction.clone(), offset: site.offset, frames: site.frames.iter().map(frame).collect() }
}

fn frame(frame: &table::Frame) -> Frame {
    Frame {
        function: frame.function.clone(),
        file: tidy(&frame.file),
        line: frame.line,
        column: frame.column,
        text: frame.text.clone(),
    }
}

fn access(access: &replay::Access) -> Access {
    let table = &access.dispatch.table;
    let mut own = site(table, access.site);
    own.frames.extend(access.calls.iter().flat_map(|call| &table.points[call.index()].frames).map(frame));
    Access {
        operation: access.operation,
        site: own,
        bytes: bytes(&access.bytes),
        value: access.value.map(|value| format!("{value:#x}")),
        workgroup: access.workgroup,
        wave: access.wave,
        thread: access.thread,
        barriers_passed: access.barriers_passed,
        wave_bytes: access.wave_bytes.iter().map(bytes).collect(),
        barrier_before: access.barrier_before.map(|barrier| site(table, barrier)),
        barrier_after: access.barrier_after.map(|barrier| site(table, barrier)),
        used_at: access.used_at.map(|point| instruction(&table.points[point.index()])),
        work: None,
    }
}

fn bytes(range: &Range<u64>) -> Bytes {
    [range.start, range.end]
}

fn variable(table: &KernelTable, found: &replay::Finding) -> Option<Variable> {
    let extent = |variable: &table::LdsVariable| {
        u64::from(variable.start)..u64::from(variable.start) + u64::from(variable.bytes)
    };
    let variable = table.variables.iter().find(|variable| extent(variable).contains(&found.overlap.start))?;
    let is_in_lds = found.memory == Memory::Lds && !found.overlap.is_empty();
    is_in_lds.then(|| Variable { name: variable.name.clone(), bytes: bytes(&extent(variable)) })
}

fn argument(launch: &Launch, found: &replay::Finding) -> Option<Argument> {
    let pointer = launch.pointer_to(found.overlap.start).filter(|_| found.memory == Memory::Global)?;
    // The bytes just before an allocation lie in the gap after another.
    if block(found).is_some_and(|block| pointer.address < block.allocation.start) {
        return None;
    }
    Some(Argument { index: pointer.index, offset: found.overlap.start - pointer.address, name: pointer.name.clone() })
}

fn wait(table: &KernelTable, missing: replay::MissingWait) -> Wait {
    let instruction = wait_instruction(table, missing.counter, missing.outstanding);
    Wait { access: missing.access, instruction, before: site(table, missing.before) }
}

fn wait_instruction(table: &KernelTable, counter: Counter, count: u32) -> String {
    // The generation that split its barrier also gave each counter its own instruction.
    let has_split_counters = table.target.parse().is_ok_and(|target: Target| target.facts().has_split_barrier);
    match (counter, has_split_counters) {
        (Counter::Lds, false) => format!("s_waitcnt lgkmcnt({count})"),
        (Counter::VectorMemory, false) => format!("s_waitcnt vmcnt({count})"),
        (Counter::Lds, true) => format!("s_wait_dscnt {count}"),
        (Counter::VectorMemory, true) => format!("s_wait_loadcnt {count}"),
    }
}

/// Of the accesses that were made by this kernel.
fn listing(table: &Arc<KernelTable>, code: &BTreeMap<i64, &str>, found: &replay::Finding) -> Vec<ListingLine> {
    let offset = |site: SiteId| table.sites[site.index()].offset;
    let own = found.accesses.iter().filter(|access| Arc::ptr_eq(&access.dispatch.table, table));
    let accesses = BTreeSet::from_iter(own.map(|access| offset(access.site)));
    let is_between = |at: &i64| accesses.first() <= Some(at) && Some(at) < accesses.last();
    let is_barrier = |site: &&table::Site| !matches!(site.kind, SiteKind::Access | SiteKind::Opaque);
    let barriers = table.sites.iter().filter(is_barrier).map(|site| site.offset).filter(is_between);
    let mut shown: BTreeSet<i64> = barriers.take(BARRIERS).collect();
    for centre in accesses.iter().copied().chain(found.missing_wait.map(|wait| offset(wait.before))) {
        let around = code.range(..centre).rev().take(CONTEXT).chain(code.range(centre..).take(CONTEXT + 1));
        shown
            .extend(around.map(|(&at, _)| at).filter(|at| at.abs_diff(centre) <= CONTEXT as u64 * LONGEST_INSTRUCTION));
    }
    let mut previous: Option<i64> = None;
    let line = |at: i64| {
        let neighbour = code.range(..at).next_back().map(|(&before, _)| before);
        let follows_gap = previous
            .replace(at)
            .is_some_and(|shown| Some(shown) != neighbour || at.abs_diff(shown) > LONGEST_INSTRUCTION);
        ListingLine { offset: at, instruction: code[&at].to_owned(), follows_gap }
    };
    shown.into_iter().map(line).collect()
}
