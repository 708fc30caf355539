//! Where each site lies among the statements of a kernel and of the functions inlined into it.

use consan_trace::table::{Access, Excerpt, Frame, KernelTable, SiteId};
use rustc_hash::FxHashMap;

use super::merged::{self, Clues};
use super::statement::{Body, Kind, MAX_DEPTH, Statement};
use super::tokens::{Position, tokens};
use super::{braces, indents, varying};
use crate::diagnosis::SourcePlace;
use crate::plan::{may_reach, writes};
use crate::words::{Memory, Side};

/// A position in each function of a chain of calls, outermost first. Source order is the order of keys.
pub type Key = Vec<(u32, u64)>;
/// A key counts this many to a column, which leaves room for the gaps around all statements that end there.
const COLUMN: u64 = 2 * MAX_DEPTH as u64 + 8;

pub type ScopeId = usize;
pub type LocationId = usize;

/// A loop, or one arm of a condition, as one chain of calls reaches it.
pub struct Scope {
    /// Of its statement, which the arms of one condition share.
    pub start: Key,
    pub is_loop: bool,
    pub is_varying: bool,
    /// Before its statement, if the source is known.
    pub place: Option<SourcePlace>,
}

/// A point in the source.
#[derive(Clone, Default)]
pub struct Location {
    pub key: Key,
    /// Those around it, outermost first.
    pub scopes: Vec<ScopeId>,
    /// Before and after each statement around it, outermost first.
    pub gaps: Vec<Gap>,
    /// Set if it is a guess, for an instruction that may stand for all statements up to this one.
    pub merged_up_to: Option<Key>,
}

/// A place between two statements.
#[derive(Clone)]
pub struct Gap {
    pub key: Key,
    pub scopes: Vec<ScopeId>,
    pub place: SourcePlace,
    /// The line at which its function is declared.
    function_line: u32,
}

impl Gap {
    /// Tells its function from others, whatever the template's arguments.
    pub fn function(&self) -> (String, u32) {
        (self.place.file.clone(), self.function_line)
    }
}

struct Function<'a> {
    excerpt: &'a Excerpt,
    body: Body<'a>,
    has_varying_return: bool,
}

pub struct SourceMap<'a> {
    table: &'a KernelTable,
    accesses: FxHashMap<SiteId, &'a Access>,
    may_return_early: bool,
    /// By file and declaring line. `None` where the trace has no source.
    functions: FxHashMap<(String, u32), Option<Function<'a>>>,
    scopes: Scopes,
    locations: Vec<Location>,
    /// By outermost function and key.
    location_ids: FxHashMap<(&'a str, Key), LocationId>,
    by_site: FxHashMap<SiteId, Option<LocationId>>,
}

#[derive(Default)]
struct Scopes {
    all: Vec<Scope>,
    /// By start and arm.
    ids: FxHashMap<(Key, usize), ScopeId>,
}

impl Scopes {
    fn intern(&mut self, scope: Scope, arm: usize) -> ScopeId {
        *self.ids.entry((scope.start.clone(), arm)).or_insert_with(|| {
            self.all.push(scope);
            self.all.len() - 1
        })
    }
}

impl<'a> SourceMap<'a> {
    pub fn new(table: &'a KernelTable) -> Self {
        let (functions, scopes, locations, location_ids, by_site) = Default::default();
        let accesses = table.runs.iter().flat_map(|run| run.accesses()).map(|access| (access.site, access)).collect();
        Self { table, accesses, may_return_early: false, functions, scopes, locations, location_ids, by_site }
    }

    pub fn scope(&self, id: ScopeId) -> &Scope {
        &self.scopes.all[id]
    }

    pub fn location(&self, id: LocationId) -> &Location {
        &self.locations[id]
    }

    /// The function, not inlined into any other, in which the site lies.
    pub fn root(&self, site: SiteId) -> Option<&'a str> {
        Some(&self.table.sites[site.index()].frames.last()?.function)
    }

    /// Whether any of the kernel's own statements returns.
    pub fn may_return_early(&self) -> bool {
        self.may_return_early
    }

    /// `None` if the site does not lie in `root`, or the compiler has lost its line.
    pub fn locate(&mut self, site: SiteId, root: Option<&str>) -> Option<LocationId> {
        let root = self.root(site).filter(|&own| Some(own) == root)?;
        if !self.by_site.contains_key(&site) {
            let location =
                self.merged_location(site).unwrap_or_else(|| self.location_of(&self.table.sites[site.index()].frames));
            let id = (!location.key.is_empty()).then(|| {
                *self.location_ids.entry((root, location.key.clone())).or_insert_with(|| {
                    self.locations.push(location);
                    self.locations.len() - 1
                })
            });
            self.by_site.insert(site, id);
        }
        self.by_site[&site]
    }

    /// Where the function of the first frame, as the others reach it, calls a function with such a name.
    pub fn calls(&mut self, frames: &[Frame], is_wanted: &dyn Fn(&str) -> bool) -> Vec<Location> {
        let Some((own, callers)) = frames.split_first() else { return Vec::new() };
        let function =
            self.functions.entry((own.file.clone(), own.function_line)).or_insert_with(|| outline(self.table, own));
        let mut positions = Vec::new();
        function.iter().for_each(|function| function.body.find_calls(is_wanted, &mut positions));
        let locate = |(line, column)| self.location_of(&[&[Frame { line, column, ..own.clone() }], callers].concat());
        positions.into_iter().map(locate).collect()
    }

    /// For an access whose innermost frame has no line.
    fn merged_location(&mut self, site: SiteId) -> Option<Location> {
        let (sites, access) = (&self.table.sites, self.accesses.get(&site)?);
        let (own, callers) = sites[site.index()].frames.split_first().filter(|(own, _)| own.line == 0)?;
        // Where each site lies in the same call of the same function, and whether it writes.
        let positions = (0..).zip(sites).filter_map(|(index, site)| {
            let (frame, rest) = site.frames[site.frames.len().checked_sub(callers.len() + 1)?..].split_first()?;
            let writes = self.accesses.get(&SiteId(index)).map(|access| writes(access));
            (frame.line > 0 && frame.function == own.function && rest == callers).then_some((
                index,
                (frame.line, frame.column),
                writes,
            ))
        });
        let earlier = || positions.clone().take_while(|&(index, ..)| index < site.0);
        let follows =
            [earlier().filter(|it| it.2 != Some(writes(access))).last(), earlier().filter(|it| it.2.is_none()).last()];
        let follows = Vec::from_iter(follows.into_iter().flatten().map(|it| it.1));
        let taken = Vec::from_iter(positions.filter(|it| it.2 == Some(writes(access))).map(|it| it.1));

        let function =
            self.functions.entry((own.file.clone(), own.function_line)).or_insert_with(|| outline(self.table, own));
        let body = &function.as_ref()?.body;
        let arrays = if may_reach(access, Memory::Global) { Vec::new() } else { merged::shared_names(body) };
        let clues = Clues { writes: writes(access), arrays: &arrays, taken: &taken, follows: &follows };
        let [first, last] = merged::statements(body, &clues)?
            .map(|(line, column)| self.location_of(&[&[Frame { line, column, ..own.clone() }], callers].concat()));
        let gaps = first.gaps.into_iter().zip(last.gaps).map(|(a, b)| if a.place.side == Side::Before { a } else { b });
        Some(Location { gaps: gaps.collect(), merged_up_to: Some(last.key), ..first })
    }

    /// `frames` are innermost first.
    pub fn location_of(&mut self, frames: &[Frame]) -> Location {
        let mut location = Location::default();
        for frame in frames.iter().rev().take_while(|frame| frame.line > 0) {
            let is_kernel = location.key.is_empty() && self.table.demangled.starts_with(&frame.function);
            let outline = || outline(self.table, frame);
            let function = self.functions.entry((frame.file.clone(), frame.function_line)).or_insert_with(outline);
            let function = function.as_ref().filter(|it| it.body.holding((frame.line, frame.column)).is_some());
            self.may_return_early |= is_kernel && function.is_none_or(|function| function.body.mentions("return"));
            // A thread that leaves the kernel counts as having reached every barrier. One that leaves a helper does not.
            let is_varying = !is_kernel && function.is_some_and(|function| function.has_varying_return);
            // Nothing is known of who calls a function that was not inlined, or how often.
            let is_loop = !is_kernel && location.key.is_empty();
            if is_varying || is_loop {
                let start = [&location.key[..], &[(0, 0)]].concat();
                location.scopes.push(self.scopes.intern(Scope { start, is_loop, is_varying, place: None }, 0));
            }
            let column =
                function.map_or(frame.column, |function| descend(function, frame, &mut location, &mut self.scopes));
            location.key.push((frame.line, COLUMN * u64::from(column)));
        }
        location
    }
}

fn outline<'a>(table: &'a KernelTable, frame: &Frame) -> Option<Function<'a>> {
    let holds = |excerpt: &&Excerpt| {
        excerpt.file == frame.file
            && frame.function_line.checked_sub(excerpt.first_line).is_some_and(|at| (at as usize) < excerpt.lines.len())
    };
    let (excerpt, is_python) = (table.excerpts.iter().find(holds)?, frame.file.ends_with(".py"));
    let tokens = tokens(excerpt, frame.function_line, is_python);
    if is_python {
        return Some(Function { excerpt, body: indents::function(&tokens)?, has_varying_return: false });
    }
    let mut body =
        braces::function(&tokens, if frame.line == 0 { frame.function_line.saturating_add(1) } else { frame.line })?;
    Some(Function { excerpt, has_varying_return: varying::mark(&mut body), body })
}

/// Adds the scopes and the gaps around the frame's position in its function. Returns its column, which it may lack.
fn descend(function: &Function, frame: &Frame, location: &mut Location, scopes: &mut Scopes) -> u32 {
    let position = (frame.line, frame.column);
    let (mut body, mut column) = (Some(&function.body), frame.column);
    let mut room = COLUMN / 2;
    while let Some((outer, statement)) = body.and_then(|body| Some((body, body.holding(position)?))) {
        room -= 1;
        let [before, after] = [Side::Before, Side::After].map(|side| {
            let (line, column) = edge(statement, side);
            let column = COLUMN * u64::from(column);
            let column = if side == Side::Before { column - room } else { column + room };
            Gap {
                key: [&location.key[..], &[(line, column)]].concat(),
                scopes: location.scopes.clone(),
                place: place(function.excerpt, statement, side, outer.is_delimited),
                function_line: frame.function_line,
            }
        });
        let arm = statement.bodies.iter().position(|body| body.holding(position).is_some());
        let is_loop = statement.kind == Kind::Loop;
        if is_loop || arm.is_some() && statement.kind != Kind::Block {
            let (start, place) = (before.key.clone(), Some(before.place.clone()));
            let scope = Scope { start, is_loop, is_varying: statement.is_varying, place };
            location.scopes.push(scopes.intern(scope, arm.unwrap_or(0)));
        }
        location.gaps.extend([before, after]);
        if frame.column == 0 && statement.first.position.0 == frame.line {
            column = statement.first.position.1;
        }
        body = arm.map(|arm| &statement.bodies[arm]);
    }
    column
}

fn edge(statement: &Statement, side: Side) -> Position {
    if side == Side::Before { statement.first.position } else { statement.last.position }
}

fn place(excerpt: &Excerpt, statement: &Statement, side: Side, is_delimited: bool) -> SourcePlace {
    let (line, column) = edge(statement, side);
    let is_at_edge = if side == Side::Before { statement.first.starts_line } else { statement.last.ends_line };
    SourcePlace {
        file: excerpt.file.clone(),
        line,
        side,
        column: (!is_at_edge || !is_delimited).then_some(column),
        needs_braces: !is_delimited,
        text: excerpt.lines[(line - excerpt.first_line) as usize].clone(),
    }
}
