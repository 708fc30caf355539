//! The state of one wave.

mod host_view;
mod scoreboard;

pub use host_view::{HostView, Piece};
pub use scoreboard::{Scoreboard, Usage};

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
    /// Sleeps, and then runs the same instruction again.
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
    pub host_polls: HostPolls,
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

/// Recognises a wave that spins on host memory without sleeping.
#[derive(Default)]
pub struct HostPolls {
    address: u64,
    repeats: u32,
}

impl HostPolls {
    /// Notes a coherent load.
    pub fn note(&mut self, address: u64) -> Flow {
        const PATIENCE: u32 = 8;
        self.repeats = if address == self.address { (self.repeats + 1) % PATIENCE } else { 0 };
        self.address = address;
        if self.repeats == PATIENCE - 1 { Flow::Sleep } else { Flow::Next }
    }
}

impl Wave {
    pub fn new(device: &'static Device) -> Box<Self> {
        Box::new(Self {
            registers: Registers::ZEROED,
            device,
            lds: Vec::new(),
            scratch: Vec::new(),
            regions: RegionCache::default(),
            claimed_until: 0,
            barrier: BarrierCounts::default(),
            global_barrier: None,
            host_polls: HostPolls::default(),
            observations: None,
            instructions: 0,
            scoreboard: Scoreboard::new(device.config.is_strict),
            host_view: HostView::default(),
            stop: None,
        })
    }

    #[cfg(test)]
    pub fn for_test(target: consan_isa::Target) -> Box<Self> {
        let config = crate::config::Config::for_test(target);
        Self::new(Box::leak(Box::new(Device::new(config, 0, Default::default(), Default::default()))))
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
