//! The memory that all queues of one GPU share.

use std::sync::Mutex;

use consan_trace::{Gpu, Launch};

use crate::hsa::abi::Agent;
use crate::hsa::{Allocation, Counter, Hsa, HsaError, MemoryPools};
use crate::selection::{last_selection_bit, selection_bitmap};
use crate::support::lock;

pub struct Device {
    pub hsa: &'static Hsa,
    pub agent: Agent,
    pub identity: Gpu,
    pub pools: MemoryPools,
    pub resident_waves: u32,
    pub ticket_counter: Counter,
    /// Each with its length in words, the longest last. Dispatches in flight may still use the others.
    bitmaps: Mutex<Vec<(usize, Allocation)>>,
}

impl Device {
    pub fn new(hsa: &'static Hsa, agent: Agent) -> Result<Self, HsaError> {
        let pools = MemoryPools::find(hsa, agent)?;
        Ok(Self {
            hsa,
            agent,
            identity: Gpu {
                number: hsa.gpus.iter().take_while(|&&gpu| gpu != agent).count() as u32,
                name: hsa.product_name(agent)?,
            },
            pools,
            resident_waves: hsa.resident_waves(agent)?,
            ticket_counter: pools.counter(0)?,
            bitmaps: Mutex::default(),
        })
    }

    /// The address and last bit of a bitmap of the launch's selected workgroups, or zeros for all of them. All
    /// launches select alike.
    pub fn selection(&self, launch: &Launch) -> Result<(u64, u32), HsaError> {
        let Some(selected) = &launch.selected_workgroups else { return Ok((0, 0)) };
        let last_bit = last_selection_bit(selected, launch.workgroup_count());
        let words = (last_bit as usize / 32 + 1).next_power_of_two();
        let mut bitmaps = lock(&self.bitmaps);
        if let Some((_, bitmap)) = bitmaps.last().filter(|(length, _)| *length >= words) {
            return Ok((bitmap.address(), last_bit));
        }
        let bitmap = self.pools.shared_copy(&selection_bitmap(selected, words))?;
        let address = bitmap.address();
        bitmaps.push((words, bitmap));
        Ok((address, last_bit))
    }
}
