//! The ordering model at its extremes, and `--drop-barrier` against really removing a barrier.

use std::fs;
use std::path::{Path, PathBuf};

use consan_harness::{Build, CLEAN, Case, Config, Consan, INCOMPLETE, Outcome, RACE, TARGETS, fixture, is_full_matrix};
use consan_instrument::object::{CodeObject, images};
use consan_trace::Trace;
use consan_trace::table::{KernelTable, SiteKind};

fn extreme(target: &'static str, name: &str) -> Consan {
    let program = Build::fixture("model/extremes.hip").target(target).compile();
    Consan::run(target).program(program).program_args([name])
}

/// The number that the program printed as `name=N`.
fn printed(outcome: &Outcome, name: &str) -> usize {
    let value = outcome.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {name} was printed\n{outcome}")).parse().unwrap()
}

#[test]
fn seventy_thousand_barriers_are_clean() {
    extreme("gfx942", "many_barriers").exits(CLEAN).says("result=128");
}

#[test]
fn a_race_after_seventy_thousand_barriers_is_found() {
    let outcome = extreme("gfx942", "race_after_many_barriers").exits(RACE);
    let [finding] = outcome.findings() else { panic!("there is not one finding\n{outcome}") };
    for access in finding["accesses"].as_array().unwrap() {
        assert_eq!(access["barriers_passed"], 70_000, "{outcome}");
    }
}

#[test]
fn a_long_spin_does_not_grow_the_trace() {
    for name in ["long_poll", "long_swap"] {
        let outcome = extreme("gfx942", name).args(["-o", "trace"]).exits(CLEAN);
        let dispatch = Trace::open(&outcome.path("trace")).unwrap().dispatches().next().unwrap();
        let waves = dispatch.workgroups().flat_map(|workgroup| workgroup.waves);
        let records: usize = waves.map(|wave| wave.records().count()).sum();
        let passes = printed(&outcome, "result");
        // The recorder writes out what it has a few times a second, and each time a few passes stay.
        assert!(passes > 5_000 && records < passes / 20, "{name}: {passes} passes left {records} records");
    }
}

#[test]
fn a_cooperative_grid_of_full_size_runs_and_is_checked() {
    for target in TARGETS.into_iter().filter(|&target| is_full_matrix() || target == "gfx942") {
        let run = |name| extreme(target, name).args(["--memory", "lds,global", "--sim-cus", "4"]);
        let outcome = run("full_grid").exits(CLEAN);
        assert!(printed(&outcome, "threads") >= 4096, "{outcome}");
        assert_eq!(printed(&outcome, "result"), printed(&outcome, "threads"), "{outcome}");
        assert_eq!(run("full_grid_without_sync").exits(RACE).findings()[0]["memory"], "global");
    }
}

#[test]
fn a_function_that_another_kernel_chose_is_checked_and_an_unknown_one_never_passes() {
    for config in Config::matrix("pointers") {
        let program = Build::fixture("model/pointers.hip").config(config).compile();
        let run = |name| Consan::run(config.target).program(&program).program_args([name]);
        run("clean").exits(CLEAN).says("result=8128");
        run("racy").exits(RACE);
        run("secret").exits(INCOMPLETE).says("result=8128");
    }
}

/// The quick matrix tries the clean cases of `barriers.hip`, and one in this many of the rest.
const SAMPLE_PERIOD: usize = 6;

/// A barrier that `--drop-barrier` does not miss must be one that the program can really do without.
#[test]
fn each_needed_barrier_of_a_clean_case_is_found_when_dropped() {
    let mut files: Vec<_> =
        fs::read_dir(fixture("conformance")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    files.sort();
    let (mut found, mut turn) = (0, 0);
    for file in files.iter().filter_map(|file| file.to_str()).filter(|file| file.ends_with(".hip")) {
        let program = Build::fixture(&format!("conformance/{file}")).compile();
        for case in
            Case::list(&program).iter().filter(|it| !it.is_faulty && it.checks == "races" && it.applies_to("gfx942"))
        {
            turn += 1;
            if is_full_matrix() || file == "barriers.hip" || turn % SAMPLE_PERIOD == 0 {
                found += drop_each_barrier(case, &program);
            }
        }
    }
    assert!(found >= 10, "only {found} barriers were needed");
}

/// Returns how many were found.
fn drop_each_barrier(case: &Case, program: &Path) -> usize {
    let run = case.run(program, "gfx942").args(["-o", "trace"]).exits(CLEAN);
    let dispatch = Trace::open(&run.path("trace")).unwrap().dispatches().next().unwrap();
    let table = dispatch.table();
    let barriers = table.sites.iter().filter(|site| site.kind == SiteKind::Barrier);
    let is_found = |(number, offset): &(u32, i64)| {
        let replay = Consan::replay(run.path("trace")).args(["--drop-barrier", &number.to_string()]).finish();
        if replay.status != RACE {
            replay.exited(CLEAN);
            let edited = without_barrier(program, table, *offset, run.path("edited"));
            let outcome = case.run(&edited, "gfx942").args(["--seed", &number.to_string()]).finish();
            assert_eq!(
                outcome.status, CLEAN,
                "{} needs barrier {number}, whose drop went unnoticed\n{outcome}",
                case.name
            );
            return false;
        }
        true
    };
    (1..).zip(barriers.map(|site| site.offset)).filter(is_found).count()
}

/// A copy of the program with `s_nop` in place of the `s_barrier` at this offset in the kernel.
fn without_barrier(program: &Path, table: &KernelTable, offset: i64, copy: PathBuf) -> PathBuf {
    const S_BARRIER: [u8; 4] = 0xbf8a_0000u32.to_le_bytes();
    const S_NOP: [u8; 4] = 0xbf80_0000u32.to_le_bytes();
    let mut bytes = fs::read(program).unwrap();
    let place = {
        let image = images(&bytes).unwrap().remove(0).load().unwrap();
        let object = CodeObject::parse(&image).unwrap();
        let kernel = object.kernels().iter().find(|kernel| kernel.name == table.name).unwrap();
        let code = object.code_at(kernel.entry.wrapping_add_signed(offset)).unwrap();
        assert!(bytes.as_ptr_range().contains(&code.as_ptr()), "the program's code is compressed");
        code.as_ptr().addr() - bytes.as_ptr().addr()
    };
    assert_eq!(bytes[place..][..4], S_BARRIER);
    bytes[place..][..4].copy_from_slice(&S_NOP);
    fs::copy(program, &copy).and_then(|_| fs::write(&copy, bytes)).unwrap();
    copy
}
