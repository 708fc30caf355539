//! Probes record the truth and change nothing.
//!
//! The witness is the software GPU, which logs what the original, uninstrumented code does to memory. It calls nothing
//! in the probes, the site tables or the trace's address arithmetic.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;

use consan_harness::{Build, CLEAN, Case, Config, Consan, Outcome, is_full_matrix};
use consan_trace::table::{Address, KernelTable, Operation};
use consan_trace::{Record, Trace, active_lanes};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct WaveName {
    kernel: String,
    workgroup: [u32; 3],
    wave: usize,
}

/// One lane's part in one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Touch {
    offset: i64,
    /// -1 for a scalar instruction.
    lane: i32,
    is_lds: bool,
    operation: String,
    bytes: Range<u64>,
}

/// What each wave touched, in program order.
#[derive(Default)]
struct History {
    waves: BTreeMap<WaveName, Vec<Touch>>,
    /// The global memory that is compared. It lies elsewhere in each run, so addresses count from its start.
    arena: Range<u64>,
}

impl History {
    fn add(&mut self, wave: &WaveName, mut touch: Touch) {
        if !touch.is_lds {
            if !self.arena.contains(&touch.bytes.start) {
                return;
            }
            touch.bytes = touch.bytes.start - self.arena.start..touch.bytes.end - self.arena.start;
        }
        self.waves.entry(wave.clone()).or_default().push(touch);
    }

    fn witnessed(sim: &Outcome, arena: Range<u64>) -> Self {
        let mut history = Self { arena, ..Self::default() };
        for line in fs::read_to_string(sim.path("log")).unwrap().lines() {
            let fields: Vec<_> = line.split(' ').collect();
            let [kernel, _, x, y, z, wave, offset, lane, space, operation, address, bytes] = fields[..] else {
                panic!("a malformed line: {line}")
            };
            let number = |text: &str| text.parse::<i64>().unwrap();
            let workgroup = [x, y, z].map(|coordinate| number(coordinate) as u32);
            let wave = WaveName { kernel: kernel.to_owned(), workgroup, wave: number(wave) as usize };
            let touch = Touch {
                offset: number(offset),
                lane: number(lane) as i32,
                is_lds: space == "lds",
                operation: operation.to_owned(),
                bytes: number(address) as u64..(number(address) + number(bytes)) as u64,
            };
            // The runtime copies and fills with kernels of its own, some of them nameless.
            if !kernel.starts_with("__amd_rocclr") && !kernel.starts_with("0x") {
                history.add(&wave, touch);
            }
        }
        history
    }

    fn recorded(run: &Outcome, arena: Range<u64>) -> Self {
        let mut history = Self { arena, ..Self::default() };
        for dispatch in Trace::open(&run.path("trace")).unwrap().dispatches() {
            assert!(dispatch.is_complete(), "{run}");
            let table = dispatch.table();
            for workgroup in dispatch.workgroups() {
                for (index, wave) in workgroup.waves.iter().enumerate() {
                    let name = WaveName { kernel: table.name.clone(), workgroup: workgroup.position, wave: index };
                    wave.records()
                        .flat_map(|kept| touches(table, kept.get()))
                        .for_each(|touch| history.add(&name, touch));
                }
            }
        }
        history
    }

    /// Each executed instruction's touches, sorted, with a lane's adjacent ranges joined: the two sides may list the
    /// halves of a two-address instruction, or the dwords of a buffer access, in different orders.
    fn normalised(&self, wave: &WaveName) -> Vec<Touch> {
        let mut touches = self.waves.get(wave).cloned().unwrap_or_default();
        touches.chunk_by_mut(|left, right| left.offset == right.offset).for_each(|instruction| {
            instruction.sort_by_key(|touch| (touch.lane, touch.is_lds, touch.bytes.start));
        });
        touches.dedup_by(|next, kept| {
            let joins =
                Touch { bytes: kept.bytes.clone(), ..next.clone() } == *kept && next.bytes.start == kept.bytes.end;
            if joins {
                kept.bytes.end = next.bytes.end;
            }
            joins
        });
        touches
    }

    fn assert_equals(&self, witness: &Self, context: &str) {
        for wave in self.waves.keys().chain(witness.waves.keys()).collect::<BTreeSet<_>>() {
            let (recorded, witnessed) = (self.normalised(wave), witness.normalised(wave));
            for index in 0..recorded.len().max(witnessed.len()) {
                assert_eq!(recorded.get(index), witnessed.get(index), "recorded, witnessed: {context}, {wave:?}");
            }
        }
    }
}

fn touches(table: &KernelTable, record: Record) -> Vec<Touch> {
    let mut touches = Vec::new();
    for access in record.run().accesses() {
        let resolved = record.resolve(access);
        let is_scalar = matches!(access.address, Address::Uniform { .. });
        let operation = match access.operation {
            Operation::Read => "read",
            Operation::Write => "write",
            Operation::Atomic { .. } => "atomic",
        };
        touches.extend(active_lanes(resolved.lds | resolved.global).map(|lane| Touch {
            offset: table.sites[access.site.index()].offset,
            lane: if is_scalar { -1 } else { lane as i32 },
            is_lds: resolved.lds >> lane & 1 == 1,
            operation: operation.to_owned(),
            bytes: resolved.range(lane),
        }));
    }
    touches
}

fn uninstrumented(target: &str) -> Consan {
    Consan::sim(target).env("CONSAN_SIM_ACCESS_LOG", "log")
}

fn arena(outcome: &Outcome) -> Range<u64> {
    let (start, bytes) = outcome.stdout.lines().find_map(|line| line.strip_prefix("arena ")?.split_once(' ')).unwrap();
    let start = start.parse().unwrap();
    start..start + bytes.parse::<u64>().unwrap()
}

fn outputs(outcome: &Outcome) -> Vec<&str> {
    outcome.stdout.lines().filter(|line| line.starts_with("output ")).collect()
}

#[test]
fn the_trace_is_what_the_original_did_and_outputs_are_identical() {
    let unoptimised = Config { level: "-O0", ..Config::default() };
    let mut configs = Config::matrix("witness");
    configs.extend(Some(unoptimised).filter(|config| !configs.contains(config)));
    for config in configs {
        let program = Build::fixture("witness/accesses.hip").config(config).compile();
        let sim = uninstrumented(config.target).program(&program).exits(CLEAN);
        assert_eq!(outputs(&sim).len(), 7, "{sim}");
        for (memory, kernels) in [("lds", 6), ("lds,global", 7)] {
            let run =
                Consan::run(config.target).args(["--memory", memory, "-o", "trace"]).program(&program).exits(CLEAN);
            assert_eq!(outputs(&run), outputs(&sim), "{config}, {memory}");
            let compared = |outcome| if memory == "lds" { 0..0 } else { arena(outcome) };
            let witness = History::witnessed(&sim, compared(&sim));
            assert_eq!(witness.waves.keys().map(|wave| &wave.kernel).collect::<BTreeSet<_>>().len(), kernels);
            History::recorded(&run, compared(&run)).assert_equals(&witness, &format!("{config}, {memory}"));
        }
    }
}

/// These have assembly that no compiler emits, direct-to-LDS loads, and kernels with no free register.
#[test]
fn labelled_kernels_touch_the_lds_that_their_traces_say() {
    for file in ["conformance/addressing.hip", "conformance/amd.hip", "conformance/registers.hip"] {
        let configs = if is_full_matrix() { Config::matrix(file) } else { vec![Config::default()] };
        for config in configs {
            let program = Build::fixture(file).config(config).compile();
            for case in Case::list(&program).iter().filter(|case| !case.is_faulty && case.applies_to(config.target)) {
                let sim = uninstrumented(config.target).program(&program).program_args([&case.name]).exits(CLEAN);
                let run = case.run(&program, config.target).args(["-o", "trace"]).exits(CLEAN);
                History::recorded(&run, 0..0).assert_equals(&History::witnessed(&sim, 0..0), &config.to_string());
            }
        }
    }
}
