//! Which targets, optimisation levels and toolchains a test covers.

use std::{env, fmt};

use crate::Toolchain;

/// One target of each kind, on which everything is tested.
pub const TARGETS: [&str; 5] = ["gfx942", "gfx90a", "gfx950", "gfx1100", "gfx1201"];
const LEVELS: [&str; 4] = ["-O2", "-O0", "-O3", "-Os"];
/// The other targets, each after the one of [`TARGETS`] that it differs little from. They are tested with the primary
/// toolchain, at this many of the levels.
const RELATIVES: [(&str, &str, usize); 8] = [
    ("gfx1100", "gfx1101", 1),
    ("gfx1100", "gfx1102", 2),
    ("gfx1100", "gfx1103", 1),
    ("gfx1100", "gfx1150", 1),
    ("gfx1100", "gfx1151", 2),
    ("gfx1100", "gfx1152", 1),
    ("gfx1100", "gfx1153", 1),
    ("gfx1201", "gfx1200", 1),
];

/// Those that the primary toolchain can build for.
pub fn all_targets() -> impl Iterator<Item = &'static str> {
    let all = TARGETS.into_iter().chain(RELATIVES.map(|(_, relative, _)| relative));
    all.filter(|target| Toolchain::primary().supports(target))
}

/// Whether `CONSAN_TEST_MATRIX` is `full`, as under `just matrix`.
pub fn is_full_matrix() -> bool {
    match env::var("CONSAN_TEST_MATRIX").unwrap_or_default().as_str() {
        "full" => true,
        "" | "quick" => false,
        other => panic!("CONSAN_TEST_MATRIX is `{other}`, and must be `quick` or `full`"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub toolchain: &'static Toolchain,
    pub target: &'static str,
    pub level: &'static str,
}

impl Default for Config {
    fn default() -> Self {
        Self { toolchain: Toolchain::primary(), target: TARGETS[0], level: LEVELS[0] }
    }
}

impl Config {
    /// In the full matrix, every combination that `CONSAN_TEST_ONLY` allows.
    ///
    /// Otherwise each target once: first the default, then the others with levels and toolchains that rotate by
    /// `name`, so that several tests together cover more than any one. For half of all names, a relative takes a
    /// target's turn.
    pub fn matrix(name: &str) -> Vec<Self> {
        let toolchains = |target| Toolchain::all().iter().filter(move |toolchain| toolchain.supports(target));
        let mut configs = Vec::new();
        if is_full_matrix() {
            for target in TARGETS {
                for toolchain in toolchains(target) {
                    configs.extend(LEVELS.map(|level| Self { toolchain, target, level }));
                }
                configs.extend(Self::relatives_of(target));
            }
            let wanted = env::var("CONSAN_TEST_ONLY").unwrap_or_default();
            let has = |config: &Self, word| [config.toolchain.name, config.target, config.level].contains(&word);
            configs.retain(|config| wanted.split_whitespace().all(|word| has(config, word)));
            assert!(!configs.is_empty(), "CONSAN_TEST_ONLY is `{wanted}`, which nothing in the matrix matches");
        } else {
            configs.push(Self::default());
            let hash = name.bytes().map(usize::from).sum::<usize>();
            let first_turn = hash % (2 * LEVELS.len());
            for (turn, target) in (first_turn..).zip(&TARGETS[1..]) {
                let toolchain = toolchains(target).cycle().nth(turn + first_turn / LEVELS.len());
                let own = toolchain.map(|toolchain| Self { toolchain, target, level: LEVELS[turn % LEVELS.len()] });
                let relatives = Self::relatives_of(target);
                let relative = relatives.get((hash / 2 + turn) % (2 * relatives.len()).max(1));
                configs.extend(relative.copied().or(own));
            }
        }
        configs
    }

    fn relatives_of(first: &str) -> Vec<Self> {
        let toolchain = Toolchain::primary();
        let relatives = RELATIVES.into_iter().filter(|&(own, target, _)| own == first && toolchain.supports(target));
        let at_levels =
            |(_, target, levels)| LEVELS.into_iter().take(levels).map(move |level| Self { toolchain, target, level });
        relatives.flat_map(at_levels).collect()
    }

    /// The default, once for each toolchain.
    pub fn each_toolchain() -> impl Iterator<Item = Self> {
        Toolchain::all().iter().map(|toolchain| Self { toolchain, ..Self::default() })
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.toolchain.name, self.target, self.level)
    }
}
