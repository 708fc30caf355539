//! The settings, which the launcher passes in the environment.

use std::num::NonZero;
use std::str::FromStr;

use consan_isa::Target;

const LEAST_DEFAULT_UNITS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub target: Target,
    pub is_strict: bool,
    /// Whether a wave runs on a little after a bad address, as on hardware, where a fault takes time to arrive.
    pub has_late_faults: bool,
    pub seed: u64,
    pub jobs: usize,
    pub gpus: usize,
    pub card: Card,
}

/// What each GPU says that it is.
#[derive(Clone, Copy, Debug)]
pub struct Card {
    pub name: &'static str,
    pub pci_id: u16,
    pub compute_units: u32,
    pub vram_bytes: u64,
    pub is_integrated: bool,
}

impl Card {
    pub const DEFAULT: Self = Self {
        name: "consan software GPU",
        // The runtime trusts an id that it knows more than the target.
        pci_id: 0xffff,
        compute_units: LEAST_DEFAULT_UNITS,
        vram_bytes: 16 << 30,
        is_integrated: false,
    };
}

#[derive(Debug, thiserror::Error)]
#[error("{name} cannot be {value:?}")]
pub struct BadVariable {
    name: &'static str,
    value: String,
}

impl Config {
    pub fn from_environment() -> Result<Self, BadVariable> {
        let target = variable("CONSAN_SIM_TARGET")?.unwrap_or(Target::Gfx942);
        let jobs = variable::<NonZero<usize>>("CONSAN_SIM_JOBS")?.or_else(|| std::thread::available_parallelism().ok());
        let jobs = jobs.map_or(1, NonZero::get);
        let paired = u32::from(target.facts().paired_units);
        // One workgroup can fill a processor, and each thread needs a workgroup.
        let enough = (jobs.min(u16::MAX.into()) as u32 * paired).max(LEAST_DEFAULT_UNITS);
        let units = variable::<NonZero<u16>>("CONSAN_SIM_CUS")?.map_or(enough, |count| count.get().into());
        Ok(Self {
            target,
            is_strict: switch("CONSAN_SIM_STRICT")?,
            has_late_faults: switch("CONSAN_SIM_LATE_FAULTS")?,
            seed: variable("CONSAN_SIM_SEED")?.unwrap_or(0),
            jobs,
            gpus: variable::<NonZero<u8>>("CONSAN_SIM_GPUS")?.map_or(1, |count| count.get().into()),
            card: Card {
                name: variable::<String>("CONSAN_SIM_NAME")?.map_or(Card::DEFAULT.name, |name| name.leak()),
                pci_id: variable("CONSAN_SIM_PCI_ID")?.unwrap_or(Card::DEFAULT.pci_id),
                compute_units: units.next_multiple_of(paired),
                vram_bytes: variable("CONSAN_SIM_VRAM")?.unwrap_or(Card::DEFAULT.vram_bytes),
                is_integrated: switch("CONSAN_SIM_INTEGRATED")?,
            },
        })
    }

    #[cfg(test)]
    pub fn for_test(target: Target) -> Self {
        Self { target, is_strict: false, has_late_faults: false, seed: 0, jobs: 1, gpus: 1, card: Card::DEFAULT }
    }

    /// The things that hold workgroups: compute units on CDNA, and pairs of them on RDNA.
    pub fn processors(&self) -> u32 {
        self.card.compute_units / u32::from(self.target.facts().paired_units)
    }

    /// Whether waves switch every few instructions, which is slower and reaches more interleavings.
    pub fn interleaves_finely(&self) -> bool {
        self.is_strict || self.seed != 0
    }
}

fn switch(name: &'static str) -> Result<bool, BadVariable> {
    Ok(variable::<String>(name)?.is_some_and(|value| value != "0"))
}

fn variable<T: FromStr>(name: &'static str) -> Result<Option<T>, BadVariable> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let value = value.to_string_lossy().into_owned();
    value.parse().map(Some).map_err(|_| BadVariable { name, value })
}
