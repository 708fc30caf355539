//! The real cards that the software GPU can pass for. Libraries choose their kernels by these figures.

use clap::builder::PossibleValue;
use consan_isa::Target::{self, *};

#[derive(Clone, Copy, Debug)]
pub struct Card {
    /// As `--sim-device` takes it.
    pub option: &'static str,
    /// As libdrm gives it.
    pub name: &'static str,
    pub target: Target,
    pub pci_id: u16,
    pub compute_units: u16,
    pub memory_gibibytes: u64,
    /// It is part of a processor, and shares the host's memory.
    pub is_integrated: bool,
}

const fn card(option: &'static str, name: &'static str, target: Target, pci_id: u16, units: u16, memory: u64) -> Card {
    Card { option, name, target, pci_id, compute_units: units, memory_gibibytes: memory, is_integrated: false }
}

impl Card {
    const fn integrated(self) -> Self {
        Self { is_integrated: true, ..self }
    }
}

/// An MI250X shows itself as two GPUs, of which this is one. A Ryzen's share of memory is its owner's choice.
const CARDS: &[Card] = &[
    card("mi210", "AMD Instinct MI210", Gfx90a, 0x740f, 104, 64),
    card("mi250x", "AMD Instinct MI250X", Gfx90a, 0x7408, 110, 64),
    card("mi300a", "AMD Instinct MI300A", Gfx942, 0x74a0, 228, 128).integrated(),
    card("mi300x", "AMD Instinct MI300X", Gfx942, 0x74a1, 304, 192),
    card("mi325x", "AMD Instinct MI325X", Gfx942, 0x74a5, 304, 256),
    card("mi350x", "AMD Instinct MI350X", Gfx950, 0x75a0, 256, 288),
    card("mi355x", "AMD Instinct MI355X", Gfx950, 0x75a3, 256, 288),
    card("rx7900xtx", "AMD Radeon RX 7900 XTX", Gfx1100, 0x744c, 96, 24),
    card("w7900", "AMD Radeon Pro W7900", Gfx1100, 0x7448, 96, 48),
    card("rx7800xt", "AMD Radeon RX 7800 XT", Gfx1101, 0x747e, 60, 16),
    card("rx7600", "AMD Radeon RX 7600", Gfx1102, 0x7480, 32, 8),
    card("780m", "AMD Radeon 780M Graphics", Gfx1103, 0x15bf, 12, 16).integrated(),
    card("890m", "AMD Radeon 890M Graphics", Gfx1150, 0x150e, 16, 16).integrated(),
    card("8060s", "AMD Radeon 8060S Graphics", Gfx1151, 0x1586, 40, 96).integrated(),
    card("860m", "AMD Radeon 860M Graphics", Gfx1152, 0x1114, 8, 16).integrated(),
    card("820m", "AMD Radeon 820M Graphics", Gfx1153, 0x1902, 2, 16).integrated(),
    card("rx9060xt", "AMD Radeon RX 9060 XT", Gfx1200, 0x7590, 32, 16),
    card("rx9070xt", "AMD Radeon RX 9070 XT", Gfx1201, 0x7550, 64, 16),
    card("r9700", "AMD Radeon AI PRO R9700", Gfx1201, 0x7551, 64, 32),
];

impl clap::ValueEnum for Card {
    fn value_variants<'a>() -> &'a [Self] {
        CARDS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.option))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_has_a_card() {
        let lacking = Target::ALL.into_iter().filter(|target| CARDS.iter().all(|card| card.target != *target));
        assert_eq!(Vec::from_iter(lacking), []);
    }
}
