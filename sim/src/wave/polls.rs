//! Recognises a wave that waits for memory to change.
//!
//! A *poll* is a coherent load or a returning atomic in global memory. For a moment after a wave has invalidated its
//! cache or used up its time slice, it is *suspected*, and any other load counts too. When a poll comes round again at
//! the same address, the global bytes that it reads are remembered. If it comes round once more, and neither those
//! bytes nor those of any poll in between have changed, the wave is *blocked*: it is not run until they do.
//!
//! That is only a guess, since a loop may do useful work between its polls. So the scheduler also retries blocked
//! waves, for longer each time. A wrong guess costs time, and never changes what a program can compute.

use crate::foreign::copy_whole;

/// Enough for a loop with a few flags, and for the polls of a routine that it seldom calls.
const REMEMBERED: usize = 8;
/// A wave stays suspected for this many accesses that are no polls. A poll that is new counts as several.
const SUSPICION: u8 = 32;
const NEW_POLL: u8 = SUSPICION / REMEMBERED as u8;

/// Bytes of global memory, and the value that they had.
#[derive(Clone, Copy)]
pub struct Watch {
    address: u64,
    length: usize,
    value: [u8; 16],
}

impl Watch {
    /// # Safety
    ///
    /// The bytes, at most 16, are mapped for as long as the watch is used.
    pub unsafe fn new(address: u64, length: usize) -> Self {
        let mut value = [0; 16];
        // SAFETY: as the caller promises.
        unsafe { copy_whole(address as *const u8, value[..length].as_mut_ptr(), length) };
        Self { address, length, value }
    }

    pub fn has_changed(&self) -> bool {
        // SAFETY: see `new`.
        unsafe { Self::new(self.address, self.length) }.value != self.value
    }
}

struct Poll {
    instruction: u64,
    /// That of the first active lane.
    address: u64,
    /// Present once it has been repeated.
    watches: Option<Vec<Watch>>,
}

impl Poll {
    fn is_futile(&self) -> bool {
        self.watches.as_ref().is_some_and(|watches| !watches.iter().any(Watch::has_changed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    New,
    /// The caller follows this with [`Polls::watch`].
    Repeated,
    Futile,
}

#[derive(Default)]
pub struct Polls {
    /// The oldest first.
    recent: Vec<Poll>,
    /// Whether the wave last paused because of a futile poll.
    pub is_blocked: bool,
    /// While this is set, every poll goes ahead.
    pub are_ignored: bool,
    suspicion: u8,
}

impl Polls {
    pub fn forget(&mut self) {
        self.recent.clear();
        self.stop_suspecting();
    }

    pub fn suspect(&mut self) {
        self.suspicion = if self.are_ignored { 0 } else { SUSPICION };
    }

    pub fn stop_suspecting(&mut self) {
        self.suspicion = 0;
    }

    #[inline(always)]
    pub fn is_suspected(&self) -> bool {
        self.suspicion != 0
    }

    /// Notes what an access of a suspected wave has turned out to be.
    pub fn weigh(&mut self, sighting: Option<Sighting>) {
        self.suspicion = match sighting {
            None => self.suspicion.saturating_sub(1),
            Some(Sighting::New) => self.suspicion.saturating_sub(NEW_POLL),
            Some(Sighting::Repeated | Sighting::Futile) => SUSPICION,
        };
    }

    /// Notes a poll that is about to run. One in LDS has nothing to watch, and is futile a pass sooner.
    pub fn note(&mut self, instruction: u64, address: u64, is_in_lds: bool) -> Sighting {
        let is_same = |poll: &Poll| (poll.instruction, poll.address) == (instruction, address);
        let Some(position) = self.recent.iter().position(is_same) else {
            if self.recent.len() == REMEMBERED {
                self.recent.remove(0);
            }
            self.recent.push(Poll { instruction, address, watches: None });
            return Sighting::New;
        };
        // What is left is one pass of the loop.
        self.recent.drain(..position);
        self.is_blocked = self.recent[usize::from(is_in_lds)..].iter().all(Poll::is_futile);
        if self.is_blocked {
            return Sighting::Futile;
        }
        self.recent.rotate_left(1);
        Sighting::Repeated
    }

    /// Gives the latest poll the bytes that it is about to read.
    pub fn watch(&mut self, watches: Vec<Watch>) {
        if let Some(poll) = self.recent.last_mut() {
            poll.watches = Some(watches);
        }
    }

    /// An atomic that changed memory has got somewhere, even if the wave changes it back, as with a lock.
    pub fn note_atomic_done(&mut self) {
        if let Some(poll) = self.recent.last_mut().filter(|poll| !poll.is_futile()) {
            poll.watches = None;
        }
    }

    /// What a blocked wave waits on. One that polls only LDS has nothing here.
    pub fn watches(&self) -> impl Iterator<Item = &Watch> {
        self.recent.iter().filter(|_| self.is_blocked).filter_map(|poll| poll.watches.as_ref()).flatten()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::Sighting::{Futile, New, Repeated};
    use super::*;

    fn poll(polls: &mut Polls, instruction: u64, word: &Cell<u32>) -> Sighting {
        let sighting = polls.note(instruction, word.as_ptr() as u64, false);
        if sighting == Repeated {
            // SAFETY: each test's words outlive its polls.
            polls.watch(vec![unsafe { Watch::new(word.as_ptr() as u64, 4) }]);
        }
        sighting
    }

    #[test]
    fn a_loop_is_blocked_until_any_of_its_words_changes() {
        let ([earlier, flag, abort], mut polls) = ([0, 0, 0].map(Cell::new), Polls::default());
        poll(&mut polls, 0, &earlier);
        let passes = [(1, &abort), (2, &flag), (1, &abort), (2, &flag), (1, &abort), (1, &abort)];
        let sightings = passes.map(|(instruction, word)| poll(&mut polls, instruction, word));
        assert_eq!(sightings, [New, New, Repeated, Repeated, Futile, Futile]);
        earlier.set(1);
        assert!(!polls.watches().any(Watch::has_changed));
        flag.set(1);
        assert!(polls.watches().any(Watch::has_changed));
        assert_eq!(poll(&mut polls, 1, &abort), Repeated);
    }

    #[test]
    fn a_loop_that_reads_on_through_an_array_is_not_blocked() {
        let (scale, array, mut polls) = (Cell::new(0), [0; 20].map(Cell::new), Polls::default());
        for element in &array {
            assert!(poll(&mut polls, 1, &scale) != Futile && poll(&mut polls, 2, element) == New);
        }
    }

    #[test]
    fn a_loop_that_keeps_getting_its_lock_is_not_blocked() {
        let (lock, mut polls) = (Cell::new(0), Polls::default());
        for _ in 0..10 {
            assert!(poll(&mut polls, 1, &lock) != Futile && poll(&mut polls, 2, &lock) != Futile);
            lock.set(1);
            polls.note_atomic_done();
            lock.set(0);
        }
    }
}
