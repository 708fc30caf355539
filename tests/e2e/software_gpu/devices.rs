//! Several GPUs, real cards, and memory that processes share.

use consan_harness::{Build, CLEAN, Config, Consan, RACE, TARGETS, USAGE};

use super::{build, faults};

fn with_gpus(consan: Consan, count: &str, config: Config) -> Consan {
    consan.args(["--sim-gpus", count]).program(Build::fixture("sim/devices.hip").flags("-w").config(config).compile())
}

#[test]
fn four_gpus_reach_each_other() {
    for config in Config::each_toolchain() {
        let run = with_gpus(Consan::run(TARGETS[0]), "4", config).args(["--check", "all", "--memory", "lds,global"]);
        run.program_args(["peers"]).exits(CLEAN).says("8 checks, 0 failed");
    }
}

#[test]
fn a_peers_memory_is_out_of_reach_until_access_is_enabled() {
    let consan = with_gpus(Consan::sim(TARGETS[0]), "2", Config::default()).program_args(["no_peer_access"]);
    faults(consan, &["GPU 1, kernel", "GPU 0 has it, and peer access is not enabled"]);
}

#[test]
fn a_race_on_the_last_gpu_is_found() {
    let run = with_gpus(Consan::run(TARGETS[0]), "4", Config::default()).program_args(["race_on_the_last"]);
    let outcome = run.exits(RACE).says("in `void reverse_and_add<true>");
    assert!(outcome.findings().len() == 1 && outcome.findings()[0]["dispatch"]["device"]["number"] == 3, "{outcome}");
}

/// The runtime has two ways to pass memory, and its releases differ in which is the default.
#[test]
fn two_processes_share_buffers() {
    for config in Config::each_toolchain() {
        for (is_legacy, role, status) in [("0", "use", CLEAN), ("1", "race", RACE)] {
            let run = with_gpus(Consan::run(TARGETS[0]), "2", config).env("HSA_ENABLE_IPC_MODE_LEGACY", is_legacy);
            // A block with a gap after it is longer than HIP thinks.
            let run = run.args(if status == CLEAN { &["--check", "all", "--memory", "lds,global"][..] } else { &[] });
            run.program_args(["share", role]).exits(status).says("5 checks, 0 failed");
        }
    }
}

#[test]
fn it_passes_for_a_real_card() {
    let describe =
        |consan: Consan, target| consan.program(build("devices").target(target).compile()).program_args(["describe"]);
    let mi300x = describe(Consan::new("run").args(["--sim-device", "MI300X"]), "gfx942");
    mi300x.exits(CLEAN).says("1 of AMD Instinct MI300X, gfx942, 304 processors, 192 GiB, integrated 0");
    let ryzen = describe(Consan::run("gfx1151").args(["--sim-device", "8060s", "--sim-gpus", "2"]), "gfx1151");
    ryzen.exits(CLEAN).says("2 of AMD Radeon 8060S Graphics, gfx1151, 20 processors, 96 GiB, integrated 1");

    let smaller = Consan::new("sim").args(["--sim-device", "mi250x", "--sim-cus", "4"]).program("cat");
    let outcome = smaller.program_args(["/sys/class/kfd/kfd/topology/nodes/1/properties"]).exits(CLEAN);
    outcome.says("device_id 29704\n").says("simd_count 16\n").says("gfx_target_version 90010\n");
}

#[test]
fn options_that_name_no_machine_are_bad_usage() {
    for (consan, text) in [
        (Consan::run("gfx90a").args(["--sim-device", "mi300x"]), "mi300x is a gfx942, not a gfx90a"),
        (Consan::new("run").args(["--sim-device", "h100"]), "mi355x"),
        (Consan::new("run").args(["--gpu", "--sim-device", "mi300x"]), "--gpu"),
        (Consan::sim("gfx942").args(["--sim-gpus", "0"]), "1..=64"),
        (Consan::new("sim"), "<PROGRAM>"),
    ] {
        consan.program("true").exits(USAGE).says(text);
    }
}
