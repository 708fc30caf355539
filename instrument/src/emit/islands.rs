//! Aims branches, and extends those that no longer reach.
//!
//! A long jump through `s_setpc_b64` needs two SGPRs and changes SCC. A chain of `s_branch` hops needs nothing, so
//! code that is too long is cut into segments, with an island of hops after each.

use std::collections::BTreeSet;

use crate::{Obstacle, Origin};

/// Branches, calls and hops are one word, whose low half counts words from the next instruction.
const WORD: u32 = 4;
const REACH: u32 = i16::MAX as u32 * WORD;
/// A hop passes two segments and their islands.
const SEGMENT_BYTES: u32 = 32 << 10;

pub struct Code {
    pub bytes: Vec<u8>,
    /// The offset of each instruction, and where it comes from.
    pub origins: Vec<(u32, Origin)>,
}

/// Offsets in the code as it is before islands are added.
#[derive(Clone, Copy)]
pub struct Branch {
    pub from: u32,
    pub to: u32,
}

struct Segments {
    starts: Vec<u32>,
    /// The island after each segment: the final targets of its hops, in order.
    hops: Vec<Vec<u32>>,
    /// Where each segment starts once the islands are in.
    moved_starts: Vec<u32>,
}

/// `hop` is an encoded `s_branch`.
pub fn link(code: &[u8], origins: &[(u32, Origin)], branches: &[Branch], hop: &[u8]) -> Result<Code, Obstacle> {
    let segments = Segments::plan(code.len() as u32, origins, branches);
    let mut linked = Vec::with_capacity(code.len());
    let mut moved_origins: Vec<_> = origins.iter().map(|&(offset, origin)| (segments.moved(offset), origin)).collect();
    for (index, &start) in segments.starts.iter().enumerate() {
        linked.extend_from_slice(
            &code[start as usize..segments.starts.get(index + 1).map_or(code.len(), |&end| end as usize)],
        );
        let hops = &segments.hops[index];
        let over_the_island = (!hops.is_empty()).then(|| linked.len() as u32 + island_bytes(hops));
        let onwards =
            hops.iter().map(|&to| segments.next_stop(index + usize::from(segments.segment_of(to) > index), to));
        for to in over_the_island.into_iter().chain(onwards) {
            let from = linked.len() as u32;
            moved_origins.push((from, Origin::Hop));
            linked.extend_from_slice(hop);
            aim(&mut linked, from, to)?;
        }
    }
    for branch in branches {
        let segment = segments.segment_of(branch.from);
        aim(&mut linked, segments.moved(branch.from), segments.next_stop(segment, branch.to))?;
    }
    moved_origins.sort_by_key(|&(offset, _)| offset);
    Ok(Code { bytes: linked, origins: moved_origins })
}

fn island_bytes(hops: &[u32]) -> u32 {
    if hops.is_empty() { 0 } else { WORD * (1 + hops.len() as u32) }
}

fn aim(code: &mut [u8], from: u32, to: u32) -> Result<(), Obstacle> {
    let words = (i64::from(to) - i64::from(from + WORD)) / i64::from(WORD);
    let words = i16::try_from(words).map_err(|_| Obstacle::TooManyLongBranches)?;
    code[from as usize..][..2].copy_from_slice(&words.to_le_bytes());
    Ok(())
}

/// The island at which a branch from one segment stops on its way to another, unless that is near enough.
fn island_between(from: usize, to: usize) -> Option<usize> {
    match from.abs_diff(to) {
        0 | 1 => None,
        _ if to > from => Some(from + 1),
        _ => Some(from - 2),
    }
}

impl Segments {
    fn plan(length: u32, origins: &[(u32, Origin)], branches: &[Branch]) -> Self {
        let mut starts = vec![0];
        if length > REACH {
            for &(offset, _) in origins {
                if offset - starts[starts.len() - 1] >= SEGMENT_BYTES {
                    starts.push(offset);
                }
            }
        }
        let mut segments = Self { starts, hops: Vec::new(), moved_starts: Vec::new() };
        let mut hops = vec![BTreeSet::new(); segments.starts.len()];
        for branch in branches {
            let (mut from, to) = (segments.segment_of(branch.from), segments.segment_of(branch.to));
            while let Some(island) = island_between(from, to) {
                hops[island].insert(branch.to);
                // A hop belongs to the segment on the side to which it goes.
                from = island + usize::from(to > island);
            }
        }
        segments.hops = hops.into_iter().map(|targets| targets.into_iter().collect()).collect();
        let mut shift = 0;
        for (start, hops) in segments.starts.iter().zip(&segments.hops) {
            segments.moved_starts.push(start + shift);
            shift += island_bytes(hops);
        }
        segments
    }

    fn segment_of(&self, offset: u32) -> usize {
        self.starts.partition_point(|&start| start <= offset) - 1
    }

    fn moved(&self, offset: u32) -> u32 {
        let segment = self.segment_of(offset);
        self.moved_starts[segment] + (offset - self.starts[segment])
    }

    /// The final offset of `to`, or of the next hop towards it.
    fn next_stop(&self, from_segment: usize, to: u32) -> u32 {
        let Some(island) = island_between(from_segment, self.segment_of(to)) else { return self.moved(to) };
        let hops = &self.hops[island];
        let later_hops = hops.len() - hops.partition_point(|&target| target < to);
        self.moved_starts[island + 1] - WORD * later_hops as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOP: [u8; 4] = [0, 0, 0x82, 0xbf];

    /// Where a branch arrives, after any hops.
    fn follow(code: &[u8], origins: &[(u32, Origin)], mut at: u32) -> Origin {
        loop {
            let words = i16::from_le_bytes([code[at as usize], code[at as usize + 1]]);
            at = (at + WORD).checked_add_signed(i32::from(words) * WORD as i32).unwrap();
            match origins[(at / WORD) as usize] {
                (_, Origin::Hop) => {}
                (_, origin) => return origin,
            }
        }
    }

    #[test]
    fn every_branch_arrives_and_code_runs_past_islands() {
        let mut random = fastrand::Rng::with_seed(1);
        for words in [100, REACH / WORD, REACH / WORD + 1, 200_000] {
            let origins: Vec<_> = (0..words).map(|word| (word * WORD, Origin::Copy(word.into()))).collect();
            let branches: Vec<_> = (0..words)
                .step_by(97)
                .map(|word| Branch { from: word * WORD, to: random.u32(..words) * WORD })
                .collect();
            let Code { bytes: code, origins: moved } =
                link(&vec![0; (words * WORD) as usize], &origins, &branches, &HOP).unwrap();

            let copies: Vec<_> = moved.iter().filter(|(_, origin)| *origin != Origin::Hop).collect();
            assert_eq!(copies.len(), words as usize);
            assert_eq!(copies.len() == moved.len(), words * WORD <= REACH);
            for branch in branches {
                let from = copies[(branch.from / WORD) as usize].0;
                assert_eq!(follow(&code, &moved, from), Origin::Copy((branch.to / WORD).into()));
            }
            for pair in copies.windows(2).filter(|pair| pair[0].0 + WORD != pair[1].0) {
                assert_eq!(follow(&code, &moved, pair[0].0 + WORD), pair[1].1);
            }
        }
    }
}
