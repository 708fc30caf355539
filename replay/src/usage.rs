//! Which bytes of a wave's loads are used (rule 9).
//!
//! The table says which bytes are dead, and by which *routes* the others reach a use. The records say which lanes take
//! each step of a route. Going backwards through them gives the lanes in which each loaded word arrives.

use consan_trace::Wave;
use consan_trace::table::{Access, Address, PointId, Route, RouteId, Use};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::plan::Subject;
use crate::walk::{Event, Instruction, Walker};

#[derive(Default)]
pub struct Usage {
    /// By the load's time and the word's route. Those that every lane uses are left out.
    idle_lanes: FxHashMap<(u32, RouteId), u64>,
}

/// What one execution of a load leaves unused.
pub struct Unused {
    bytes: u64,
    /// Some bytes, and the lanes that do not use them.
    words: SmallVec<[(u64, u64); 4]>,
}

impl Unused {
    /// A bit for each byte from the start of the access.
    #[inline]
    pub fn in_lane(&self, lane: usize) -> u64 {
        self.words.iter().filter(|(_, lanes)| lanes >> lane & 1 == 1).fold(self.bytes, |all, (bytes, _)| all | bytes)
    }

    pub fn is_nothing(&self) -> bool {
        self.bytes == 0 && self.words.is_empty()
    }

    /// The lanes that use none of an access of this many bytes.
    pub fn idle_lanes(&self, bytes: u8) -> u64 {
        let all = !u64::MAX.unbounded_shl(bytes.into());
        let routed = self.words.iter().fold(self.bytes, |routed, (bytes, _)| routed | bytes);
        let live = self.words.iter().filter(|(bytes, _)| bytes & all & !self.bytes != 0);
        live.fold(if routed & all == all { !0 } else { 0 }, |idle, (_, lanes)| idle & lanes)
    }
}

enum Move<'a> {
    Load { instruction: Instruction<'a>, exec: u64 },
    Use { used: &'a Use, lanes: u64, exec: u64 },
}

/// For each route, the lanes in which the value that it now holds will be used.
#[derive(Default)]
struct Demand(FxHashMap<RouteId, u64>);

impl Demand {
    fn of(&mut self, route: RouteId) -> &mut u64 {
        self.0.entry(route).or_default()
    }

    /// These lanes get a new value on the route, so nobody wants the one before.
    fn overwrite(&mut self, route: Route, lanes: u64) {
        if !route.is_carried {
            *self.of(route.id) &= !lanes;
        }
    }
}

impl Usage {
    pub fn new(subject: Subject, wave: &Wave) -> Self {
        let mut usage = Self::default();
        if !subject.plan.has_routes {
            return usage;
        }
        let mut demand = Demand::default();
        for each in moves(subject, wave).into_iter().rev() {
            match each {
                Move::Load { instruction, exec } => usage.add_load(instruction, exec, &mut demand),
                Move::Use { used, .. } if crosses_lanes(used) => {
                    let is_wanted = used.to.is_some_and(|to| *demand.of(to.id) != 0);
                    used.to.into_iter().for_each(|to| demand.overwrite(to, !0));
                    used.from.iter().filter(|_| is_wanted).for_each(|&from| *demand.of(from) = !0);
                }
                Move::Use { used, lanes, exec } => {
                    let wanted = used.to.map_or(lanes, |to| *demand.of(to.id) & lanes);
                    used.to.into_iter().for_each(|to| demand.overwrite(to, lanes & exec));
                    used.from.iter().for_each(|&from| *demand.of(from) |= wanted);
                }
            }
        }
        usage
    }

    fn add_load(&mut self, instruction: Instruction, exec: u64, demand: &mut Demand) {
        let routes = || instruction.accesses().flat_map(|access| &access.intent.routes).map(|word| word.route);
        // A scalar load is one access for all lanes.
        let is_scalar = instruction.accesses().any(|access| matches!(access.address, Address::Uniform { .. }));
        for route in routes() {
            let wanted = *demand.of(route.id);
            if exec & !wanted != 0 && !(is_scalar && wanted != 0) {
                self.idle_lanes.insert((instruction.time, route.id), !wanted);
            }
        }
        routes().for_each(|route| demand.overwrite(route, if is_scalar { !0 } else { exec }));
    }

    #[inline]
    pub fn unused(&self, time: u32, access: &Access) -> Unused {
        let idle = |route: Route| self.idle_lanes.get(&(time, route.id)).copied();
        let words = access.intent.routes.iter().filter_map(|word| Some((word.bytes(), idle(word.route)?)));
        Unused { bytes: access.intent.unused_bytes, words: words.collect() }
    }
}

/// A step that names no lanes may take any lane's value to any other.
fn crosses_lanes(used: &Use) -> bool {
    used.to.is_some() && used.lanes.is_empty()
}

fn moves<'a>(subject: Subject<'a>, wave: &Wave) -> Vec<Move<'a>> {
    let (mut walker, mut moves) = (Walker::new(subject, wave), Vec::new());
    loop {
        match walker.next_event() {
            Event::Instruction(instruction) if instruction.accesses().any(|it| !it.intent.routes.is_empty()) => {
                moves.push(Move::Load { instruction, exec: walker.record().get().exec() });
            }
            Event::Use(used) => {
                let record = walker.record().get();
                moves.push(Move::Use { used, lanes: record.lanes(used), exec: record.exec() });
            }
            Event::End | Event::Cut(_) => return moves,
            _ => {}
        }
    }
}

/// Where a lane first uses the byte at `offset` in the load that the walker has just passed, if it is on a route.
pub fn first_use(mut walker: Walker, access: &Access, lane: usize, offset: u64) -> Option<PointId> {
    let start = access.intent.routes.iter().find(|word| word.bytes().unbounded_shr(offset as u32) & 1 == 1)?;
    let mut lanes = if matches!(access.address, Address::Uniform { .. }) { !0 } else { 1 << lane };
    let mut holding = vec![start.route.id];
    loop {
        match walker.next_event() {
            Event::Use(used)
                if used.from.iter().any(|from| holding.contains(from))
                    && walker.record().get().lanes(used) & lanes != 0 =>
            {
                let Some(to) = used.to else { return Some(used.point) };
                lanes = if crosses_lanes(used) { !0 } else { lanes };
                holding.extend(Some(to.id).filter(|id| !holding.contains(id)));
            }
            Event::End | Event::Cut(_) => return None,
            _ => {}
        }
    }
}
