//! What one wave has written to one memory since its last barrier (rules 1 and 7).

use rustc_hash::FxHashMap;

use super::access::Content;
use super::shadow::{Cell, CellId};

/// Once the log is this long, it is folded into the map.
const MAX_LOG: usize = 4096;

#[derive(Clone, Copy)]
struct Write {
    cell: CellId,
    content: Content,
    time: u32,
    lane: u8,
    /// A lane of the same instruction that wrote something else.
    disagreeing_lane: Option<u8>,
}

/// An earlier lane of the same instruction that wrote the cell.
#[derive(Clone, Copy)]
pub enum Collision {
    /// All of them wrote the same.
    Equal(u8),
    Different(u8),
}

/// Most writes are never read back, so they wait in a log until one may be.
#[derive(Default)]
pub struct OwnWrites {
    log: Vec<Write>,
    contents: FxHashMap<CellId, Content>,
}

impl OwnWrites {
    pub fn clear(&mut self) {
        self.log.clear();
        self.contents.shrink_to(4 * self.contents.len());
        self.contents.clear();
    }

    #[inline]
    pub fn write(&mut self, id: CellId, cell: &mut Cell, content: Content, time: u32, lane: u8) -> Option<Collision> {
        if self.log.len() >= MAX_LOG && self.log.last().is_some_and(|last| last.time != time) {
            self.fold_log();
        }
        let last = self.log.get(cell.last_write as usize).filter(|last| last.cell == id && last.time == time);
        let disagreeing_lane =
            last.and_then(
                |last| if last.content.disagrees_with(content) { Some(last.lane) } else { last.disagreeing_lane },
            );
        let collision = disagreeing_lane.map(Collision::Different).or(last.map(|last| Collision::Equal(last.lane)));
        cell.last_write = self.log.len() as u32;
        self.log.push(Write { cell: id, content, time, lane, disagreeing_lane });
        collision
    }

    pub fn content(&mut self, cell: CellId) -> Content {
        self.fold_log();
        self.contents.get(&cell).copied().unwrap_or(Content::UNKNOWN)
    }

    fn fold_log(&mut self) {
        if !self.log.is_empty() {
            self.contents.extend(self.log.drain(..).map(|write| (write.cell, write.content)));
        }
    }
}
