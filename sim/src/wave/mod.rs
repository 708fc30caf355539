//! The state of one wave.

mod host_view;
mod polls;
mod scoreboard;

use std::alloc::{Layout, handle_alloc_error};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::MmapMut;

pub use host_view::{HostView, Piece};
pub use polls::{Polls, Sighting, Watch};
pub use scoreboard::{Conflict, Scoreboard, Usage};

use crate::address_space::{Region, RegionCache};
use crate::device::Device;
use crate::observe::Observations;
use crate::registers::{Registers, Row};
use crate::stop::Stop;

/// What the wave does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Lets others run first, because it waits for one of them or for the host.
    Sleep,
    /// Lets others run first, and then runs the same instruction again.
    Retry,
    /// Waits until its workgroup has passed [`BarrierCounts::awaited`].
    Barrier,
    /// See [`Wave::fail`].
    Stop,
}

pub struct Wave {
    pub registers: Registers,
    pub device: &'static Device,
    /// The workgroup's LDS, which it lends to the wave that is running.
    pub lds: Vec<u8>,
    /// Private memory: a row for each word.
    pub scratch: Vec<Row>,
    pub regions: RegionCache,
    /// The end of the host's lines that it has prefetched for writing.
    pub claimed_until: u64,
    pub barrier: BarrierCounts,
    /// The generation of the global barrier at which the wave waits.
    pub global_barrier: Option<u64>,
    pub polls: Polls,
    /// While this is present, every access takes the general path and is noted here.
    pub observations: Option<Observations>,
    pub instructions: u64,
    pub scoreboard: Scoreboard,
    pub host_view: HostView,
    /// Why the last instruction gave [`Flow::Stop`].
    pub stop: Option<Stop>,
}

/// Barriers pair by count.
#[derive(Clone, Copy, Default)]
pub struct BarrierCounts {
    pub arrivals: u64,
    pub awaited: u64,
    /// The most arrivals of any wave in the workgroup.
    pub furthest: u64,
}

impl Wave {
    /// It is never freed. Few kernels use much of the register file, so that is left to fresh pages of zeros, which
    /// cost nothing until they are touched.
    #[expect(clippy::mut_from_ref, reason = "the wave is new")]
    pub fn new(device: &'static Device) -> &'static mut Self {
        // If all waves began at the same place in a page, their busiest fields would compete for a few sets of the cache.
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let shift = MADE.fetch_add(1, Ordering::Relaxed) * 13 % 64 * align_of::<Self>();
        let pages =
            MmapMut::map_anon(shift + size_of::<Self>()).unwrap_or_else(|_| handle_alloc_error(Layout::new::<Self>()));
        let wave = ManuallyDrop::new(pages)[shift..].as_mut_ptr().cast::<Self>();
        macro_rules! fill_in {
            ($($field:ident: $value:expr,)*) => {{
                let _names_every_field = |Self { registers: _, $($field: _),* }: Self| {};
                $((&raw mut (*wave).$field).write($value);)*
            }};
        }
        // SAFETY: the pages have the size and alignment of a wave, zeros are valid registers, and the rest is written.
        unsafe {
            fill_in! {
                device: device,
                lds: Vec::new(),
                scratch: Vec::new(),
                regions: RegionCache::default(),
                claimed_until: 0,
                barrier: BarrierCounts::default(),
                global_barrier: None,
                polls: Polls::default(),
                observations: None,
                instructions: 0,
                scoreboard: Scoreboard::new(device.config.is_strict),
                host_view: HostView::default(),
                stop: None,
            }
            &mut *wave
        }
    }

    #[cfg(test)]
    pub fn for_test(target: consan_isa::Target) -> Box<Self> {
        let config = crate::config::Config::for_test(target);
        let device = Box::leak(Box::new(Device::new(config, 0, Default::default(), Default::default())));
        // SAFETY: the original is never used again, or dropped.
        Box::new(unsafe { std::ptr::read(Self::new(device)) })
    }

    /// Whether an access to the region needs nothing more than its bytes moved.
    #[inline(always)]
    pub fn may_hurry(&self, region: &Region) -> bool {
        self.observations.is_none() && !(region.is_host && self.device.config.is_strict)
    }

    #[cold]
    pub fn fail(&mut self, stop: Stop) -> Flow {
        self.stop = Some(stop);
        Flow::Stop
    }
}
