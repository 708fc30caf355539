//! The settings, which the launcher passes in the environment.

use std::num::NonZero;
use std::str::FromStr;

use consan_isa::Target;

const DEFAULT_COMPUTE_UNITS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub target: Target,
    pub is_strict: bool,
    pub seed: u64,
    pub compute_units: u32,
    pub jobs: usize,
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
        let units = variable::<NonZero<u16>>("CONSAN_SIM_CUS")?.map_or(DEFAULT_COMPUTE_UNITS, |n| n.get().into());
        let jobs = variable::<NonZero<usize>>("CONSAN_SIM_JOBS")?.or_else(|| std::thread::available_parallelism().ok());
        Ok(Self {
            target,
            is_strict: variable::<String>("CONSAN_SIM_STRICT")?.is_some_and(|value| value != "0"),
            seed: variable("CONSAN_SIM_SEED")?.unwrap_or(0),
            compute_units: units.next_multiple_of(target.facts().paired_units.into()),
            jobs: jobs.map_or(1, NonZero::get),
        })
    }

    /// The things that hold workgroups: compute units on CDNA, and pairs of them on RDNA.
    pub fn processors(&self) -> u32 {
        self.compute_units / u32::from(self.target.facts().paired_units)
    }

    /// Whether waves switch every few instructions, which is slower and reaches more interleavings.
    pub fn interleaves_finely(&self) -> bool {
        self.is_strict || self.seed != 0
    }
}

fn variable<T: FromStr>(name: &'static str) -> Result<Option<T>, BadVariable> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let value = value.to_string_lossy().into_owned();
    value.parse().map(Some).map_err(|_| BadVariable { name, value })
}
