//! How each kernel of `kernels.hip` is launched, and what must come of it.

use crate::report::english::listed;
use crate::report::{Cause, Memory};

/// A compressed bundle of `kernels.hip` for every target.
pub static KERNELS: &[u8] = include_bytes!("kernels.bundle");
/// Of every workgroup. Each thread has one word of output.
pub const THREADS: u32 = 128;
const RACY_SUFFIX: &str = "_racy";

#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The clean kernel's. It is run with and without recording.
    pub name: &'static str,
    pub subject: &'static str,
    pub grid: Grid,
    pub workgroup_size: [u16; 3],
    pub rounds: i32,
    pub launches: u32,
    pub memory: Memory,
    /// Only the first so many workgroups are recorded.
    pub recorded_workgroups: Option<u32>,
    /// The clean kernel's `out[i]`.
    pub output: fn(i32) -> i32,
    /// The checked accesses of one workgroup in one launch. A kernel that polls makes at least these.
    pub accesses: u64,
    pub polls: bool,
    /// Whether the clean kernel stores equal values to one place.
    pub has_warning: bool,
    /// What must be found in its racy form, if it has one.
    pub race: Option<Cause>,
}

#[derive(Clone, Copy, Debug)]
pub enum Grid {
    Workgroups([u32; 3]),
    /// So many for each compute unit, and for no fewer than 8 units, since the pool of chunks grows with the device.
    PerUnit(u32),
}

impl Grid {
    pub fn workgroups(self, compute_units: u32) -> [u32; 3] {
        match self {
            Self::Workgroups(counts) => counts,
            Self::PerUnit(count) => [count * compute_units.max(8), 1, 1],
        }
    }
}

impl Case {
    pub fn racy_kernel(&self) -> String {
        format!("{}{RACY_SUFFIX}", self.name)
    }

    /// Either form of its kernel names it.
    pub fn named(kernel: &str) -> Result<&'static Self, String> {
        let case = CASES.iter().find(|case| case.name == kernel.trim_end_matches(RACY_SUFFIX));
        case.ok_or_else(|| format!("the kernels are {}", listed(CASES.iter().map(|case| case.name))))
    }
}

const fn row(workgroups: u32) -> Grid {
    Grid::Workgroups([workgroups, 1, 1])
}

/// The thread at the other end of the workgroup.
fn mirror(index: i32) -> i32 {
    127 - index % 128
}

/// Each thread writes and reads one word of LDS.
const EXCHANGE: Case = Case {
    name: "exchange",
    subject: "stores, loads and a barrier",
    grid: row(4),
    workgroup_size: [THREADS as u16, 1, 1],
    rounds: 1,
    launches: 1,
    memory: Memory::Lds,
    recorded_workgroups: None,
    output: |i| i ^ 127,
    accesses: 2 * 128,
    polls: false,
    has_warning: false,
    race: None,
};
const FILLED: Case = Case { output: |i| mirror(i) + 25, accesses: 50 * 2 * 128, ..EXCHANGE };
const GLOBAL: Case = Case { memory: Memory::Global, ..EXCHANGE };

pub static CASES: &[Case] = &[
    Case { race: Some(Cause::MissingBarrier), ..EXCHANGE },
    Case {
        name: "three_dimensions",
        subject: "ids of threads and workgroups",
        grid: Grid::Workgroups([2, 3, 2]),
        workgroup_size: [8, 4, 4],
        ..EXCHANGE
    },
    Case { name: "widths", subject: "1 to 16 bytes", output: |i| 8 * mirror(i), accesses: 8 * 128, ..EXCHANGE },
    Case {
        name: "partial_waves",
        subject: "lanes that are off",
        output: |i| i % 128 / 4 * 4 + 1,
        accesses: 32 + 128,
        ..EXCHANGE
    },
    Case {
        name: "values",
        subject: "the words that lanes store",
        output: |i| mirror(i) % 64 / 2,
        has_warning: true,
        race: Some(Cause::LaneCollision),
        ..EXCHANGE
    },
    Case {
        name: "calls",
        subject: "function pointers, flat loads",
        output: |i| (1 + i / 128 % 2) * mirror(i),
        race: Some(Cause::MissingBarrier),
        ..EXCHANGE
    },
    Case {
        name: "far_branch",
        subject: "a clone over 128 KiB",
        grid: row(1),
        rounds: 2,
        output: |i| 2 * mirror(i) + 1,
        accesses: 4 * 128,
        ..EXCHANGE
    },
    Case {
        name: "read_in_flight",
        subject: "waits for LDS",
        output: |i| 1000 + mirror(i),
        accesses: 4 * 128,
        race: Some(Cause::MissingWait),
        ..EXCHANGE
    },
    Case {
        name: "tile_in_flight",
        subject: "waits for a tile, direct loads",
        output: mirror,
        race: Some(Cause::MissingWait),
        ..EXCHANGE
    },
    Case {
        name: "counter",
        subject: "the order of atomics",
        output: |_| 1 + 65,
        accesses: 1 + 3 * 2 + 1 + 128,
        race: Some(Cause::MissingBarrier),
        ..EXCHANGE
    },
    Case {
        name: "flag",
        subject: "polls of LDS",
        output: |i| if i % 128 < 32 { 64 + i % 128 } else { 0 },
        accesses: 1 + 4 * 32,
        polls: true,
        race: Some(Cause::MissingBarrier),
        ..EXCHANGE
    },
    Case { name: "global", subject: "global memory", accesses: 4 * 128, race: Some(Cause::MissingBarrier), ..GLOBAL },
    Case {
        name: "buffer",
        subject: "buffers and their range check",
        output: |i| if mirror(i) < 96 { mirror(i) + 1 } else { 0 },
        accesses: 2 * 96 + 128,
        race: Some(Cause::MissingBarrier),
        ..GLOBAL
    },
    Case {
        name: "fences",
        subject: "fences between workgroups",
        grid: row(16),
        output: |i| if i < 128 { 16 * i + 128 * 120 } else { 0 },
        // The last workgroup's loads and stores come to 136 for each of the 16.
        accesses: 3 * 128 + 2 + 136,
        race: Some(Cause::MissingFence),
        ..GLOBAL
    },
    Case {
        name: "turns",
        subject: "polls of global memory",
        grid: row(32),
        output: |i| if i < 128 { 32 * i } else { 0 },
        accesses: 3 * 128 + 3,
        polls: true,
        ..GLOBAL
    },
    Case { name: "more_registers", subject: "a larger allocation", ..FILLED },
    Case { name: "dead_registers", subject: "taking dead registers", ..FILLED },
    Case { name: "every_sgpr", subject: "borrowing SGPRs", ..FILLED },
    Case { name: "every_vgpr", subject: "borrowing VGPRs", ..FILLED },
    Case { name: "every_register", subject: "borrowing both", race: Some(Cause::MissingBarrier), ..FILLED },
    Case {
        name: "some_workgroups",
        subject: "unrecorded workgroups",
        recorded_workgroups: Some(3),
        grid: row(8),
        output: mirror,
        ..EXCHANGE
    },
    Case {
        name: "many_launches",
        subject: "more launches than a queue holds",
        launches: 200,
        output: |i| 200 * mirror(i),
        ..EXCHANGE
    },
    Case {
        name: "many_waves",
        subject: "more waves than chunks",
        grid: Grid::PerUnit(256),
        output: mirror,
        race: Some(Cause::MissingBarrier),
        ..EXCHANGE
    },
    Case {
        name: "long_waves",
        subject: "more records than the pool holds",
        grid: Grid::PerUnit(8),
        rounds: 400,
        output: |i| 400 * mirror(i),
        accesses: 400 * 2 * 128,
        race: Some(Cause::MissingBarrier),
        ..EXCHANGE
    },
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use consan_instrument::object::{CodeObject, images};
    use consan_isa::Target;
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn every_target_has_each_case_compiled_from_the_present_source() {
        const REMEDY: &str = "run `./just self-test-kernels`";
        let hash = format!("{:x}", Sha256::digest(include_bytes!("kernels.hip")));
        let kernels = |case: &Case| [Some(case.name.to_owned()), case.race.map(|_| case.racy_kernel())];
        let wanted = BTreeSet::from_iter(CASES.iter().flat_map(kernels).flatten());
        let images = images(KERNELS).unwrap();
        for target in Target::ALL {
            let code = images.iter().find(|image| image.processor() == target.name()).expect(REMEDY).load().unwrap();
            assert!(code.windows(hash.len()).any(|bytes| bytes == hash.as_bytes()), "{REMEDY}");
            let object = CodeObject::parse(&code).unwrap();
            assert_eq!(BTreeSet::from_iter(object.kernels().iter().map(|kernel| kernel.name.clone())), wanted);
        }
    }
}
