//! Ids of findings that outlast edits and rebuilds.
//!
//! The first twelve digits name the lines of source by what they say, not by where they are. The last four tell apart
//! the instructions that the compiler made of those lines. Suppressions compare only the twelve, so a baseline also
//! holds when a loop is unrolled differently.

use std::collections::{BTreeSet, HashMap};

use consan_replay::{Check, Operation};
use consan_trace::table::{Frame, KernelTable, PointId, Site, SiteId, SiteKind};
use sha2::{Digest, Sha256};

use super::source::{code_of, file_name};

pub const DIGITS: usize = 16;
const SOURCE_DIGITS: usize = 12;

pub fn source_part(id: &str) -> &str {
    id.get(..SOURCE_DIGITS).unwrap_or(id)
}

/// Sixteen hexadecimal digits. Users keep them in their baselines, so the function must never change.
pub fn digest<T: AsRef<str>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_ref());
        hasher.update([0]);
    }
    hasher.finalize()[..DIGITS / 2].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Names the sites of one kernel.
pub struct Namer<'a> {
    table: &'a KernelTable,
    /// For each site, a digest of its source, and how many earlier sites have the same.
    sites: Vec<(String, u16)>,
    /// Those of the barriers, and of the calls that lead to them.
    barrier_lines: Lines,
}

/// By what they say, the numbers of some lines.
struct Lines(HashMap<String, BTreeSet<u32>>);

impl Lines {
    fn of<'a>(sites: impl Iterator<Item = &'a Site>) -> Self {
        let mut by_text: HashMap<String, BTreeSet<u32>> = HashMap::new();
        for frame in sites.flat_map(|site| &site.frames) {
            by_text.entry(wording(frame)).or_default().insert(frame.line);
        }
        Self(by_text)
    }

    fn digest<'a>(&self, frames: impl Iterator<Item = &'a Frame>) -> String {
        digest(frames.flat_map(|frame| {
            let wording = wording(frame);
            let equal_lines_above = self.0.get(&wording).map_or(0, |lines| lines.range(..frame.line).count());
            [wording, equal_lines_above.to_string()]
        }))
    }
}

impl<'a> Namer<'a> {
    pub fn new(table: &'a KernelTable) -> Self {
        let lines = Lines::of(table.sites.iter());
        let source = |site: &Site| {
            if site.frames.is_empty() {
                return digest([site.offset.to_string(), site.instruction.clone()]);
            }
            lines.digest(site.frames.iter())
        };
        let mut copies: HashMap<String, u16> = HashMap::new();
        let number = |source: String| {
            let copy = *copies.entry(source.clone()).and_modify(|copy| *copy = copy.wrapping_add(1)).or_default();
            (source, copy)
        };
        let calls = table.contexts.iter().filter_map(|context| Some(&table.points[context.call?.index()]));
        let barrier_lines = Lines::of(table.sites.iter().filter(|site| site.kind == SiteKind::Barrier).chain(calls));
        Self { table, sites: table.sites.iter().map(source).map(number).collect(), barrier_lines }
    }

    /// A barrier goes by its callers, inlined or not, and not by HIP's own lines, which change with each release.
    fn barrier(&self, site: SiteId, calls: &[PointId]) -> (String, u16) {
        let points = &self.table.points;
        let chain = || [&self.table.sites[site.index()]].into_iter().chain(calls.iter().map(|at| &points[at.index()]));
        let frames = || chain().flat_map(|site| &site.frames).filter(|frame| !frame.file.contains("/include/hip/"));
        if frames().next().is_none() {
            return (digest(chain().map(|site| site.offset.to_string())), 0);
        }
        let copy = calls.iter().fold(self.sites[site.index()].1, |copy, call| {
            let earlier = points[..call.index()].iter().filter(|it| it.frames == points[call.index()].frames);
            copy.wrapping_mul(16).wrapping_add(earlier.count() as u16)
        });
        (self.barrier_lines.digest(frames()), copy)
    }
}

/// An access's kernel, its site, the calls that lead there, and what it does.
pub type Place<'a> = (&'a Namer<'a>, SiteId, &'a [PointId], Operation);

/// The id of a finding with these accesses, in any order.
pub fn id<'a>(check: Check, accesses: impl IntoIterator<Item = Place<'a>>) -> String {
    let mut places = Vec::from_iter(accesses.into_iter().map(|(namer, site, calls, operation)| {
        let (source, copy) = match operation {
            Operation::Barrier => namer.barrier(site, calls),
            _ => namer.sites[site.index()].clone(),
        };
        (stable_name(&namer.table.demangled), format!("{operation} {source}"), copy)
    }));
    places.sort();
    let mut kernels = Vec::from_iter(places.iter().map(|&(kernel, ..)| kernel));
    kernels.dedup();
    // The ids of races are older than the other checks.
    let check = (check != Check::Races).then(|| check.to_string());
    let sources = places.iter().map(|(_, source, _)| source.as_str());
    let source = digest(check.as_deref().into_iter().chain(kernels).chain(sources));
    let copies = places.iter().fold(0, |copies: u16, (.., copy)| copies.swap_bytes() ^ copy);
    format!("{}{copies:04x}", source_part(&source))
}

/// The id of a race between an access, whose own id is given, and a call that copies or fills.
pub fn with_call(id: &str, name: &str, caller: Option<&Frame>) -> String {
    let line = caller.filter(|frame| frame.line > 0).map(wording).unwrap_or_default();
    format!("{}{}", source_part(&digest([source_part(id), name, &line])), &id[SOURCE_DIGITS..])
}

/// What a line says, without its layout and comment. If the source could not be read: its place in its function.
fn wording(frame: &Frame) -> String {
    let line = match &frame.text {
        Some(text) => code_of(text, &frame.file).split_whitespace().collect(),
        None => frame.line.saturating_sub(frame.function_line).to_string(),
    };
    format!("{}\0{}\0{line}", stable_name(&frame.function), file_name(&frame.file))
}

/// With `-fgpu-rdc`, clang ends the names of internal kernels with a hash of the source's path.
fn stable_name(name: &str) -> &str {
    [".intern.", ".static."].iter().find_map(|suffix| name.split_once(suffix)).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The id of a write at one of the lines and a read at another.
    fn id(file: &str, lines: &[(u32, &str)], write: u32, read: u32) -> String {
        let site = |&(line, text): &(u32, &str)| Site {
            kind: SiteKind::Access,
            offset: line.into(),
            instruction: String::new(),
            frames: vec![Frame {
                function: "k".into(),
                file: file.into(),
                line,
                text: Some(text.into()),
                ..Frame::default()
            }],
        };
        let table =
            KernelTable { demangled: "k".into(), sites: lines.iter().map(site).collect(), ..KernelTable::default() };
        let namer = Namer::new(&table);
        let places = [(write, Operation::Write), (read, Operation::Read)];
        super::id(Check::Races, places.map(|(site, operation)| (&namer, SiteId(site), &[][..], operation)))
    }

    const ORIGINAL: [(u32, &str); 2] = [(7, "s[i] = x;"), (8, "y = s[j];")];

    #[test]
    fn ids_never_change() {
        assert_eq!(id("/a/k.hip", &ORIGINAL, 0, 1), "744c9c87effe0000");
    }

    #[test]
    fn an_id_survives_moves_layout_comments_and_other_accesses() {
        let edited = [(40, "t[i] = 0;"), (47, "\ts[i]=x;  // why"), (52, "y = s[j];")];
        assert_eq!(id("/b/k.hip", &edited, 1, 2), id("/a/k.hip", &ORIGINAL, 0, 1));
    }

    #[test]
    fn a_repeated_line_is_another_race_but_an_unrolled_one_is_not() {
        let original = id("k.hip", &ORIGINAL, 0, 1);
        let repeated = id("k.hip", &[ORIGINAL[0], ORIGINAL[1], (9, "y = s[j];")], 0, 2);
        let unrolled = id("k.hip", &[ORIGINAL[0], ORIGINAL[1], ORIGINAL[1]], 0, 2);
        assert_ne!(source_part(&repeated), source_part(&original));
        assert_eq!(source_part(&unrolled), source_part(&original));
        assert_ne!(unrolled, original);
    }
}
