//! The supported processors. Each is one row: its name, and the facts of its family with any that differ.

use std::fmt;
use std::str::FromStr;

use crate::WaveSize;
use crate::facts::*;
use crate::instruction_set::{Generation, InstructionSet};

macro_rules! targets {
    ($($variant:ident $name:literal $facts:expr,)*) => {
        /// A processor. Code outside this crate never compares one with a constant: it asks [`Target::facts`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Target {
            $($variant,)*
        }

        impl Target {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub fn facts(self) -> &'static Facts {
                static FACTS: [Facts; Target::ALL.len()] = [$($facts),*];
                &FACTS[self as usize]
            }
        }
    };
}

targets! {
    Gfx90a "gfx90a" CDNA2,
    Gfx942 "gfx942" CDNA3,
    Gfx950 "gfx950" CDNA4,
    Gfx1100 "gfx1100" RDNA3,
    Gfx1101 "gfx1101" RDNA3,
    Gfx1102 "gfx1102" RDNA3.with_fewer_vgprs(),
    Gfx1103 "gfx1103" Facts { driver_family: 148, ..RDNA3.with_fewer_vgprs() },
    Gfx1150 "gfx1150" RDNA3_5.with_fewer_vgprs(),
    Gfx1151 "gfx1151" RDNA3_5,
    Gfx1152 "gfx1152" RDNA3_5.with_fewer_vgprs(),
    Gfx1153 "gfx1153" RDNA3_5.with_fewer_vgprs(),
    Gfx1200 "gfx1200" RDNA4,
    Gfx1201 "gfx1201" RDNA4,
}

impl Target {
    /// One target of each instruction set, which is enough for whatever depends on opcodes alone.
    pub fn of_each_instruction_set() -> impl Iterator<Item = Self> + Clone {
        let is_first = |target: &Self| {
            Self::ALL[..*target as usize].iter().all(|earlier| earlier.instruction_set() != target.instruction_set())
        };
        Self::ALL.into_iter().filter(is_first)
    }

    /// Whether code that was built for this processor or generic family loads on it.
    pub fn loads(self, built_for: &str) -> bool {
        self.name() == built_for || self.facts().generic_name == Some(built_for)
    }

    /// The driver's `gfx_target_version`: two decimal digits for each of the name's last two hexadecimal ones.
    pub fn driver_version(self) -> u32 {
        let (major, rest) = self.name()["gfx".len()..].split_at(self.name().len() - "gfx".len() - 2);
        let rest = u32::from_str_radix(rest, 16).unwrap_or(0);
        major.parse().unwrap_or(0) * 10_000 + rest / 16 * 100 + rest % 16
    }

    pub fn default_wave_size(self) -> WaveSize {
        self.facts().wave_sizes[0]
    }

    pub(crate) fn instruction_set(self) -> InstructionSet {
        self.facts().instruction_set
    }

    pub(crate) fn generation(self) -> Generation {
        self.instruction_set().generation()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("target {0} is not supported; the supported targets are {names}", names = Target::ALL.map(Target::name).join(", "))]
pub struct UnsupportedTarget(pub String);

impl FromStr for Target {
    type Err = UnsupportedTarget;

    /// A generic family stands for its first member. Features, as in `gfx90a:xnack-`, are ignored.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.split_once(':').map_or(text, |(name, _)| name);
        Self::ALL.into_iter().find(|target| target.loads(name)).ok_or_else(|| UnsupportedTarget(name.to_owned()))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
