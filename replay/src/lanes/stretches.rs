//! A wave's LDS instructions, cut into *stretches* by what orders its lanes: a barrier, an acquire, or a fence in the source.

use consan_trace::{KeptRecord, Wave};
use rustc_hash::FxHashSet;

use crate::cure::{FencedSite, WaveFences};
use crate::plan::{Subject, is_checked, may_reach};
use crate::walk::{Event, Instruction, Walker};
use crate::words::Memory;

pub struct Stretches<'a> {
    subject: Subject<'a>,
    fences: &'a WaveFences,
    walker: Walker<'a>,
    /// That of the stretch in hand. It only grows, but not always by one.
    number: u64,
    /// The latest access whose place in the source is known, and all such places in this stretch.
    previous: Option<&'a FencedSite>,
    visited: FxHashSet<usize>,
}

impl<'a> Stretches<'a> {
    pub fn new(subject: Subject<'a>, fences: &'a WaveFences, wave: &Wave) -> Self {
        let walker = Walker::new(subject, wave);
        Self { subject, fences, walker, number: 0, previous: None, visited: FxHashSet::default() }
    }

    /// With the number of its stretch.
    pub fn next_instruction(&mut self) -> Option<(u64, Instruction<'a>)> {
        loop {
            match self.walker.next_event() {
                Event::Instruction(instruction) if self.record().get().exec() != 0 => {
                    let number = self.is_checked(instruction).then(|| self.pass_fences(instruction));
                    if self.acquires(instruction) {
                        self.cut();
                    }
                    if let Some(number) = number {
                        return Some((number, instruction));
                    }
                }
                Event::Signal(_) | Event::GridArrival => {
                    self.previous = None;
                    self.cut();
                }
                Event::End | Event::Cut(_) => return None,
                _ => {}
            }
        }
    }

    /// A poll is there to wait for another lane's store.
    fn is_checked(&self, instruction: Instruction) -> bool {
        let mut accesses = instruction.accesses().filter(|access| is_checked(access) && !access.intent.is_poll);
        let is_in_lds = accesses.any(|access| {
            may_reach(access, Memory::Lds)
                && (!may_reach(access, Memory::Global) || self.record().get().resolve(access).lds != 0)
        });
        is_in_lds && !self.fences.is_fenced_by_library(instruction.site)
    }

    fn acquires(&self, instruction: Instruction) -> bool {
        instruction.accesses().any(|access| {
            let memory = if may_reach(access, Memory::Global) { Memory::Global } else { Memory::Lds };
            access.tickets.is_some() && is_checked(access) && self.subject.acquires(access, memory)
                || self.subject.arrives_at_grid(self.record().get(), access)
        })
    }

    /// Returns the number of the instruction's stretch.
    fn pass_fences(&mut self, instruction: Instruction) -> u64 {
        if let Some(site) = self.fences.site(instruction.site) {
            let is_repeated = self.visited.contains(&site.place);
            if self.previous.replace(site).is_some_and(|previous| previous.has_fence_before(site, is_repeated)) {
                self.cut();
            }
            self.visited.insert(site.place);
        }
        self.number
    }

    fn cut(&mut self) {
        self.number += 1;
        self.visited.clear();
    }

    /// That of the latest instruction.
    pub fn record(&self) -> &KeptRecord {
        self.walker.record()
    }
}
