//! Which addresses the GPU may touch. A GPU address is the same as the host's.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::sync::Unpoisoned;

/// The high words of flat addresses in LDS and in private memory.
pub const LDS_APERTURE: u32 = 1 << 16;
pub const PRIVATE_APERTURE: u32 = 2 << 16;
/// The highest that has an entry in the page tables.
pub const LAST_ADDRESS: u64 = (1 << 47) - 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub bytes: u64,
    /// The host's memory, as against VRAM.
    pub is_host: bool,
    /// Other processes may have it too.
    pub is_shared: bool,
}

impl Region {
    pub fn new(range: Range<u64>, is_host: bool) -> Self {
        Self { start: range.start, bytes: range.end - range.start, is_host, is_shared: false }
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes
    }

    #[inline(always)]
    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }
}

/// Disjoint regions, by their starts.
type Regions = BTreeMap<u64, Region>;

#[derive(Default)]
pub struct AddressSpace {
    regions: RwLock<Regions>,
    /// Changes whenever a region shrinks or goes.
    version: AtomicU64,
    /// Whether a page fault brings in whatever the process has mapped.
    pub has_xnack: AtomicBool,
}

impl AddressSpace {
    /// Replaces whatever lay there.
    pub fn insert(&self, region: Region) {
        let mut regions = self.regions.write().unpoisoned();
        self.cut(&mut regions, region.start..region.end());
        regions.insert(region.start, region);
    }

    /// Adds host memory wherever the range has nothing yet.
    pub fn fill(&self, range: Range<u64>) {
        let mut regions = self.regions.write().unpoisoned();
        let mut end = range.end;
        let below = overlapping(&regions, &range).into_iter().map(|region| region.start..region.end());
        for taken in below.chain(std::iter::once(range.start..range.start)) {
            if taken.end < end {
                regions.insert(taken.end, Region::new(taken.end..end, true));
            }
            end = taken.start;
        }
    }

    pub fn remove(&self, range: Range<u64>) {
        self.cut(&mut self.regions.write().unpoisoned(), range);
    }

    fn cut(&self, regions: &mut Regions, range: Range<u64>) {
        for old in overlapping(regions, &range) {
            regions.remove(&old.start);
            for rest in [old.start..range.start, range.end..old.end()].into_iter().filter(|rest| !rest.is_empty()) {
                regions.insert(rest.start, Region { start: rest.start, bytes: rest.end - rest.start, ..old });
            }
            self.version.fetch_add(1, Ordering::Release);
        }
    }

    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub fn find(&self, address: u64) -> Option<Region> {
        let known = || containing(&self.regions.read().unpoisoned(), address);
        known().or_else(|| {
            self.fill(self.has_xnack.load(Ordering::Relaxed).then(|| readable_mapping(address))??);
            known()
        })
    }

    /// Copies as much as is mapped, and returns that part of the buffer.
    pub fn read<'a>(&self, address: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let regions = self.regions.read().unpoisoned();
        let mut end = address;
        while let Some(region) = containing(&regions, end).filter(|_| end - address < buffer.len() as u64) {
            end = region.end();
        }
        let length = buffer.len().min((end - address) as usize);
        if length != 0 {
            // SAFETY: the bytes lie in regions, which stay mapped while the lock is held.
            unsafe { std::ptr::copy_nonoverlapping(address as *const u8, buffer.as_mut_ptr(), length) };
        }
        &buffer[..length]
    }

    pub fn read_value<T: bytemuck::Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        let length = self.read(address, bytemuck::bytes_of_mut(&mut value)).len();
        (length == size_of::<T>()).then_some(value)
    }
}

#[cold]
fn readable_mapping(address: u64) -> Option<Range<u64>> {
    String::from_utf8_lossy(&std::fs::read("/proc/self/maps").ok()?).lines().find_map(|line| {
        let (start, end) = line.split_once(" r")?.0.split_once('-')?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
            .filter(|range| range.contains(&address))
    })
}

fn containing(regions: &Regions, address: u64) -> Option<Region> {
    regions.range(..=address).next_back().map(|(_, region)| *region).filter(|region| region.contains(address))
}

/// From the highest down.
fn overlapping(regions: &Regions, range: &Range<u64>) -> Vec<Region> {
    regions
        .range(..range.end)
        .rev()
        .map(|(_, region)| *region)
        .take_while(|region| region.end() > range.start)
        .collect()
}

/// The regions that a wave used last, which spare it the lock.
#[derive(Default)]
pub struct RegionCache {
    /// For each value of some bits of an address, the region that the last such address lay in.
    by_block: [Region; 8],
    regions: [Region; 16],
    used: usize,
    version: u64,
}

impl RegionCache {
    /// Forgets everything if some region has gone since the last call, and says whether one has.
    pub fn refresh(&mut self, space: &AddressSpace) -> bool {
        let version = space.version();
        let has_lost_one = version != self.version;
        if has_lost_one {
            *self = Self { version, ..Self::default() };
        }
        has_lost_one
    }

    #[inline(always)]
    pub fn find(&mut self, space: &AddressSpace, address: u64) -> Option<Region> {
        // The runtime allocates in blocks of 2 MiB.
        let block = (address >> 21) as usize % self.by_block.len();
        if !self.by_block[block].contains(address) {
            self.by_block[block] = self.search(space, address)?;
        }
        Some(self.by_block[block])
    }

    /// A new region replaces the oldest.
    #[inline(never)]
    fn search(&mut self, space: &AddressSpace, address: u64) -> Option<Region> {
        self.regions.iter().copied().find(|region| region.contains(address)).or_else(|| {
            let region = space.find(address)?;
            self.regions[self.used % self.regions.len()] = region;
            self.used += 1;
            Some(region)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_table_of_addresses() {
        let mut random = fastrand::Rng::with_seed(1);
        let space = AddressSpace::default();
        let mut cache = RegionCache::default();
        let mut expected = [None; 64];
        for _ in 0..2000 {
            let start = random.usize(..63);
            let end = random.usize(start + 1..=(start + 12).min(64));
            let range = start as u64..end as u64;
            match random.u8(..3) {
                0 => {
                    space.insert(Region::new(range, false));
                    expected[start..end].fill(Some(false));
                }
                1 => {
                    space.fill(range);
                    expected[start..end].iter_mut().for_each(|is_host| *is_host = is_host.or(Some(true)));
                }
                _ => {
                    space.remove(range);
                    expected[start..end].fill(None);
                }
            }
            cache.refresh(&space);
            for (address, is_host) in (0..).zip(expected) {
                assert_eq!(cache.find(&space, address).map(|region| region.is_host), is_host);
            }
        }
    }
}
