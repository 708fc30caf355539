//! Which memories an access reaches, found without resolving its addresses.

use super::raw::RawRecord;
use crate::model::address::Resource;
use crate::model::address::split_flat;
use crate::model::table::{Access, Address, KernelTable, Operation};
use crate::model::words::active_lanes;

#[derive(Clone, Copy, Default)]
pub struct Reach {
    lds: bool,
    global: bool,
}

impl Reach {
    pub fn of(access: &Access, record: &RawRecord) -> Self {
        let is_active = record.exec != 0;
        match &access.address {
            Address::Lds { .. } | Address::LdsByLane { .. } => Self { lds: is_active, global: false },
            Address::Global { .. } | Address::GlobalIndexed { .. } => Self { lds: false, global: is_active },
            Address::Uniform { .. } => Self { lds: false, global: true },
            Address::Buffer(buffer) => {
                Self { lds: false, global: is_active && !Resource::read(buffer, record).is_private() }
            }
            Address::Flat { pointer, offset } => {
                let ([low, high], apertures) = (pointer.map(|vector| record.lanes(vector)), record.apertures);
                let high_word = |lane: usize| split_flat(low[lane], high[lane], *offset).0;
                let add = |reach: Self, word: u32| Self {
                    lds: reach.lds | (word == apertures.lds || apertures.is_just_below_lds(word)),
                    global: reach.global | (word != apertures.lds && word != apertures.private),
                };
                if record.exec.count_ones() as usize == high.len() {
                    (0..high.len()).map(high_word).fold(Self::default(), add)
                } else {
                    active_lanes(record.exec).map(high_word).fold(Self::default(), add)
                }
            }
        }
    }

    /// Whether any lane is outside private memory.
    pub fn is_shared(self) -> bool {
        self.lds || self.global
    }

    /// Whether replay has to check the access, or may be ordered by it.
    pub fn matters(self, access: &Access, table: &KernelTable) -> bool {
        let can_synchronise = access.tickets.is_some()
            || access.is_coherent
            || access.intent.is_poll
            || matches!(access.operation, Operation::Atomic { .. });
        self.lds || self.global && (table.checks_global || can_synchronise)
    }
}
