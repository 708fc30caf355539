//! One finding of any check, with all that any format shows of it.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

pub use consan_replay::{Cause, Check, FenceSide, Kind, Labels, Memory, Operation, Severity, Side};
use consan_trace::table::is_in_toolchain;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::english::listed;
use super::id;
use super::source::file_name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    #[serde(default = "first_check")]
    pub check: Check,
    pub kind: Kind,
    pub cause: Cause,
    pub hint: String,
    pub severity: Severity,
    pub memory: Memory,
    /// Demangled.
    pub kernel: String,
    pub symbol: String,
    /// The file that the kernel was loaded from.
    pub library: Option<String>,
    pub count: u64,
    /// Whether it also stands for the compiler's other copies of its source lines, as in any large report.
    #[serde(default)]
    pub includes_copies: bool,
    pub ranks: BTreeSet<u32>,
    #[serde(default)]
    pub labels: Labels,
    /// That of the first access by a kernel, as are the kernel and the library.
    pub dispatch: Dispatch,
    /// The places at fault.
    #[serde(deserialize_with = "one_or_more")]
    pub accesses: Vec<Access>,
    /// The bytes at fault, which all accesses touch. Empty if the fault is not about memory.
    pub overlap: Bytes,
    pub variable: Option<Variable>,
    /// The pointer that leads to `overlap`, in global memory.
    pub argument: Option<Argument>,
    /// That in which `overlap` lies, or which it just misses.
    #[serde(default)]
    pub allocation: Option<Allocation>,
    /// With one access: from the first to the last bad byte that its instruction touches in that dispatch.
    #[serde(default)]
    pub reach: Option<Bytes>,
    /// How many waves a workgroup has.
    pub waves: u32,
    /// The wait that is missing, and the instruction that it belongs before.
    pub wait: Option<Wait>,
    /// Who lacks a fence.
    #[serde(default)]
    pub fence: Option<Fence>,
    /// The statements that the hint proposes. They mend it together.
    #[serde(default)]
    pub cures: Vec<Cure>,
    /// The different barriers that the accesses' waves took for the same one.
    #[serde(default)]
    pub mispaired_barriers: Vec<Site>,
    pub dropped_barrier: Option<Site>,
    /// The original code around the accesses and the barriers between them.
    pub listing: Vec<ListingLine>,
    /// The line of a suppression file that matches.
    pub suppressed_by: Option<String>,
    #[serde(skip)]
    pub position: Position,
}

/// The check of a report or a finding that names none, since it was once the only one.
pub(super) fn first_check() -> Check {
    Check::Races
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Access>, D::Error> {
    let accesses = Vec::deserialize(deserializer)?;
    if accesses.is_empty() { Err(de::Error::invalid_length(0, &"one or more accesses")) } else { Ok(accesses) }
}

/// Which trace the example comes from, and which of its dispatches.
pub type Position = [usize; 2];
/// The first byte, and the one after the last.
pub type Bytes = [u64; 2];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub index: u64,
    /// In workgroups.
    pub grid: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub label: Option<String>,
    pub device: Option<Device>,
    /// The host's call stack, innermost first.
    #[serde(default)]
    pub launched_from: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub number: u32,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    pub index: u32,
    /// In bytes, from where it points.
    pub offset: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub operation: Operation,
    #[serde(flatten)]
    pub site: Site,
    pub bytes: Bytes,
    /// In a lane collision, what it stores in the overlap: a little-endian number, in hexadecimal.
    #[serde(default)]
    pub value: Option<String>,
    pub workgroup: [u32; 3],
    pub wave: u32,
    pub thread: [u32; 3],
    pub barriers_passed: u32,
    /// What the whole wave touches with this instruction.
    pub wave_bytes: Vec<Bytes>,
    pub barrier_before: Option<Site>,
    pub barrier_after: Option<Site>,
    /// Where its thread uses the value, if the compiler may have hoisted the read from there.
    #[serde(default)]
    pub used_at: Option<Site>,
    /// Present in a finding of `streams`, in which threads, waves and barriers mean nothing.
    #[serde(flatten)]
    pub work: Option<Work>,
}

/// A launch, a copy or a fill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub kernel: Option<String>,
    pub dispatch: Option<Dispatch>,
    /// The name of the call, if it is no launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<String>,
    /// Zero for the null stream. The others count from one, in the order of their creation.
    pub stream: u32,
    pub stream_device: u32,
    /// Whether the stream and the null stream wait for each other.
    pub is_blocking: bool,
    pub is_in_graph: bool,
    pub called_from: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub start: u64,
    pub size: u64,
    /// For LDS, the launch.
    #[serde(flatten)]
    pub made_by: Call,
    pub freed_by: Option<Call>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub call: String,
    /// The host's call stack, innermost first.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub instruction: String,
    pub offset: i64,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// Which of the accesses is in flight.
    pub access: usize,
    pub instruction: String,
    pub before: Site,
}

/// A statement, and where it goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cure {
    pub insert: String,
    pub file: String,
    pub line: u32,
    pub position: Side,
    /// `None` if it goes on a line of its own.
    pub column: Option<u32>,
    /// Whether it and the statement beside it need braces around them.
    pub needs_braces: bool,
    /// The line as it stands.
    pub text: String,
    /// Whether the example was replayed with it, and then had no such race.
    pub tried: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fence {
    /// Which of the accesses is the earlier write.
    pub write: usize,
    pub side: FenceSide,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListingLine {
    pub offset: i64,
    pub instruction: String,
    /// Whether instructions between the previous line and this one may be left out.
    pub follows_gap: bool,
}

impl Finding {
    /// What it is `suppressed_by` if the program has said that the launch is meant to race.
    pub const EXPECTED: &str = "expected by the program";

    pub fn is_expected(&self) -> bool {
        self.suppressed_by.as_deref() == Some(Self::EXPECTED)
    }

    /// The part of the id that the compiler's copies of the same source lines share.
    pub fn source_id(&self) -> &str {
        id::source_part(&self.id)
    }

    /// Of two examples, the lesser is kept. This repeats replay's choice, so that merged shards equal the whole.
    pub(super) fn precedence(&self) -> impl Ord + use<> {
        let last_workgroup = self.accesses.iter().map(|Access { workgroup: [x, y, z], .. }| [*z, *y, *x]).max();
        (self.severity, self.cause, self.memory, self.position, last_workgroup)
    }

    pub(super) fn frames_mut(&mut self) -> impl Iterator<Item = &mut Frame> {
        let (mut sites, mut stacks) = (Vec::new(), vec![&mut self.dispatch.launched_from]);
        for Access { site, barrier_before, barrier_after, used_at, work, .. } in &mut self.accesses {
            sites.extend([Some(site), barrier_before.as_mut(), barrier_after.as_mut(), used_at.as_mut()]);
            if let Some(Work { dispatch, called_from, .. }) = work {
                stacks.extend(dispatch.iter_mut().map(|it| &mut it.launched_from).chain([called_from]));
            }
        }
        sites.extend([self.wait.as_mut().map(|wait| &mut wait.before), self.dropped_barrier.as_mut()]);
        if let Some(Allocation { made_by, freed_by, .. }) = &mut self.allocation {
            stacks.extend(freed_by.iter_mut().chain([made_by]).map(|call| &mut call.frames));
        }
        let sites = sites.into_iter().flatten().chain(&mut self.mispaired_barriers);
        sites.map(|site| &mut site.frames).chain(stacks).flatten()
    }

    /// The names of its kernels: two, in a race between streams.
    pub fn kernels(&self) -> impl Iterator<Item = &String> {
        let others = self.accesses.iter().filter_map(|access| access.work.as_ref()?.kernel.as_ref());
        [&self.kernel].into_iter().chain(others)
    }

    /// `a.hip:7 and a.hip:8`.
    pub fn places(&self) -> String {
        listed(self.accesses.iter().map(Access::place))
    }
}

impl Access {
    /// What its thread does, as in `write by thread (0, 0, 0)`.
    pub fn action(&self) -> String {
        let [x, y, z] = self.thread;
        let verb = if self.operation == Operation::Barrier { " reached" } else { "" };
        format!("{}{verb} by thread ({x}, {y}, {z})", self.operation)
    }
}

/// Gathers the findings that are the compiler's copies of the same source lines: what a person would count as one.
pub fn by_source<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Vec<&'a Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    let mut indices = HashMap::new();
    for finding in findings {
        let index = *indices.entry(finding.source_id()).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[index].push(finding);
    }
    groups
}

impl Access {
    pub fn copy(&self) -> Option<&String> {
        self.work.as_ref()?.copy.as_ref()
    }

    /// Of a copy or a fill, it is the line that calls it.
    pub fn own_frame(&self) -> Option<&Frame> {
        match &self.work {
            Some(Work { copy: Some(_), called_from, .. }) => called_from.first().filter(|frame| frame.line > 0),
            _ => self.site.own_frame(),
        }
    }

    pub fn place(&self) -> String {
        let unlocated = || self.copy().map_or_else(|| self.site.place(), |name| format!("`{name}`"));
        self.own_frame().map_or_else(unlocated, Frame::place)
    }
}

impl Work {
    /// `` `produce(int*)` ``, or `` `hipMemcpyAsync` ``.
    pub fn name(&self) -> String {
        match (&self.kernel, &self.copy) {
            (None, _) if self.is_in_graph => "a copy or fill node".into(),
            (kernel, copy) => format!("`{}`", kernel.as_ref().or(copy.as_ref()).map_or("", String::as_str)),
        }
    }

    pub fn stream_name(&self) -> String {
        let device = if self.stream_device == 0 { String::new() } else { format!(" of device {}", self.stream_device) };
        match self.stream {
            0 => format!("the null stream{device}"),
            number => format!("stream {number}{device}"),
        }
    }
}

impl Call {
    /// `` `hipMalloc` at app.hip:12 ``.
    pub fn describe(&self) -> String {
        let place = self.frames.first().filter(|frame| frame.line > 0).map(|frame| format!(" at {}", frame.place()));
        format!("`{}`{}", self.call, place.unwrap_or_default())
    }
}

impl Site {
    /// The innermost frame in the user's own code, if there is one: nobody mends a race inside `atomicAdd`.
    pub fn own_frame(&self) -> Option<&Frame> {
        let located = || self.frames.iter().filter(|frame| frame.line > 0);
        located().find(|frame| !frame.is_in_toolchain()).or_else(|| located().next())
    }

    /// `reduce.hip:7`, or `+0x5c` without debug information.
    pub fn place(&self) -> String {
        self.own_frame().map_or_else(|| Offset(self.offset).to_string(), Frame::place)
    }
}

impl Frame {
    pub fn place(&self) -> String {
        format!("{}:{}", file_name(&self.file), self.line)
    }

    pub fn is_in_toolchain(&self) -> bool {
        is_in_toolchain(&self.file)
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "byte {} of argument {}", self.offset, self.index)?;
        self.name.iter().try_for_each(|name| write!(f, ", `{name}`"))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {}", self.number)?;
        if self.name.is_empty() { Ok(()) } else { write!(f, " ({})", self.name) }
    }
}

/// From the kernel's entry, as `+0x5c`.
pub struct Offset(pub i64);

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}{:#x}", if self.0 < 0 { '-' } else { '+' }, self.0.unsigned_abs()))
    }
}
