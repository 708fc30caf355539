//! One race, with all that any format shows of it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::id;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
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
    pub ranks: BTreeSet<u32>,
    pub dispatch: Dispatch,
    pub accesses: [Access; 2],
    /// The bytes that both touch.
    pub overlap: Bytes,
    pub variable: Option<Variable>,
    /// How many waves a workgroup has.
    pub waves: u32,
    /// The wait that is missing, and the instruction that it belongs before.
    pub wait: Option<Wait>,
    pub dropped_barrier: Option<Site>,
    /// The original code around both accesses and the barriers between them.
    pub listing: Vec<ListingLine>,
    /// The line of a suppression file that matches.
    pub suppressed_by: Option<String>,
    #[serde(skip)]
    pub position: Position,
}

/// Which trace the example comes from, and which of its dispatches.
pub type Position = [usize; 2];
/// The first byte, and the one after the last.
pub type Bytes = [u64; 2];

/// Declares an enum that has one spelling, in JSON and in text.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),+
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word),+
                })
            }
        }
    };
}

// Causes, severities and memories are in the order in which replay prefers an example.
words!(Kind { ReadWrite = "read-write", WriteWrite = "write-write" });
words!(Cause { LaneCollision = "lane-collision", MissingBarrier = "missing-barrier", MissingWait = "missing-wait" });
words!(Severity { Error = "error", Warning = "warning" });
words!(Memory { Lds = "lds", Global = "global" });
words!(Operation { Read = "read", Write = "write", Atomic = "atomic" });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub index: u64,
    /// In workgroups.
    pub grid: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub label: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub operation: Operation,
    #[serde(flatten)]
    pub site: Site,
    pub bytes: Bytes,
    pub workgroup: [u32; 3],
    pub wave: u32,
    pub thread: [u32; 3],
    pub barriers_passed: u32,
    /// What the whole wave touches with this instruction.
    pub wave_bytes: Vec<Bytes>,
    pub barrier_before: Option<Site>,
    pub barrier_after: Option<Site>,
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
    /// Which of the two accesses is in flight.
    pub access: usize,
    pub instruction: String,
    pub before: Site,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListingLine {
    pub offset: i64,
    pub instruction: String,
    /// Whether instructions between the previous line and this one may be left out.
    pub follows_gap: bool,
}

impl Finding {
    /// The part of the id that the compiler's copies of one pair of source lines share.
    pub fn source_id(&self) -> &str {
        id::source_part(&self.id)
    }

    /// Of two examples, the lesser is kept. This repeats replay's choice, so that merged shards equal the whole.
    pub(super) fn precedence(&self) -> impl Ord + use<> {
        let [first, second] = self.accesses.each_ref().map(|Access { workgroup: [x, y, z], .. }| [*z, *y, *x]);
        (self.severity, self.cause, self.memory, self.position, first.max(second))
    }

    pub(super) fn frames_mut(&mut self) -> impl Iterator<Item = &mut Frame> {
        let accesses = self
            .accesses
            .iter_mut()
            .flat_map(|access| [Some(&mut access.site), access.barrier_before.as_mut(), access.barrier_after.as_mut()]);
        let others = [self.wait.as_mut().map(|wait| &mut wait.before), self.dropped_barrier.as_mut()];
        accesses.chain(others).flatten().flat_map(|site| &mut site.frames)
    }

    pub fn title(&self) -> String {
        let memory = match self.memory {
            Memory::Lds => "LDS",
            Memory::Global => "global memory",
        };
        format!("{} race on {memory} in `{}`", self.kind, self.kernel)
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
        const FOLDERS: [&str; 8] = [
            "/usr/include/",
            "/include/hip/",
            "/include/hipcub/",
            "/include/rocprim/",
            "/include/c++/",
            "/lib/clang/",
            "/triton/language/",
            "hiprtc_runtime.h",
        ];
        FOLDERS.iter().any(|folder| self.file.contains(folder))
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A line of source without its comment.
pub fn code_of<'a>(text: &'a str, file: &str) -> &'a str {
    let marker = if file.ends_with(".py") { "#" } else { "//" };
    text.split(marker).next().unwrap_or(text).trim_end()
}

/// From the kernel's entry, as `+0x5c`.
pub struct Offset(pub i64);

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}{:#x}", if self.0 < 0 { '-' } else { '+' }, self.0.unsigned_abs()))
    }
}
