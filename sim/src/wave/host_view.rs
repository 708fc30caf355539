//! What strict mode remembers of one wave's accesses to host memory.

use crate::held_stores::Run;

/// One lane's part of an access.
#[derive(Clone, Copy)]
pub struct Piece {
    pub address: u64,
    pub data: [u8; 16],
    pub length: usize,
}

impl Piece {
    pub fn as_run(&self) -> Run<'_> {
        (self.address, &self.data[..self.length])
    }
}

#[derive(Default)]
pub struct HostView {
    /// The lines that the wave has stored to and not released, each with the number of that store.
    pub lines: Vec<(u64, u64)>,
    pub ends_with_flag: bool,
    /// The number of a write-back that has not been waited for.
    pub write_back: Option<u64>,
    /// The last load that the cache may answer again.
    pub cached: Option<Piece>,
}

impl HostView {
    pub fn reset(&mut self) {
        self.lines.clear();
        (self.write_back, self.cached) = (None, None);
    }

    pub fn invalidate(&mut self) {
        self.cached = None;
    }
}
