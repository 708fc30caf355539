//! A wild address ends the program as it would on hardware, and costs the trace nothing that came before it.

use consan_harness::{Config, Consan, TARGETS};
use consan_trace::table::Operation;
use consan_trace::{Record, Trace};

use super::{ABORTED, build};

/// Enough for several chunks.
const ROUNDS: usize = 300;

#[test]
fn every_record_before_a_fault_is_saved() {
    let other_target = Config { target: "gfx1201", ..Config::default() };
    for config in Config::each_toolchain().chain([other_target]) {
        // One is in no page table, and the other beyond them all.
        for address in ["0x123454", "0xdead00000000beec"] {
            let run = Consan::run(config.target).args(["--memory", "lds,global", "-o", "trace"]);
            let outcome = run
                .program(build("fault").config(config).compile())
                .program_args([&ROUNDS.to_string(), address])
                .finish();
            assert!([ABORTED, 3].contains(&outcome.status), "{outcome}");
            let trace = Trace::open(&outcome.path("trace")).unwrap();
            let workgroup = trace.dispatches().next().unwrap().workgroups().next().unwrap();
            let writes =
                |record: Record| record.run().accesses().filter(|access| access.operation == Operation::Write).count();
            let stores: usize = workgroup.waves[0].records().map(|kept| writes(kept.get())).sum();
            assert_eq!(stores, ROUNDS, "{config}: {outcome}");
        }
    }
}

#[test]
fn the_runtime_hears_of_a_page_or_of_an_aperture() {
    let faults_at = |address| {
        Consan::run(TARGETS[0])
            .args(["--memory", "lds,global"])
            .program(build("fault").compile())
            .program_args(["1", address])
            .finish()
    };
    faults_at("0x123454").says("address 0x123454 is outside every allocation").says("a memory access fault");
    faults_at("0xdead00000000beec").says("HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION");
}
