//! What the environment and the driver's files tell a program about the machine.

use consan_harness::{CLEAN, Consan, TARGETS};

use super::{build, stop};

#[test]
fn a_choice_among_the_machines_own_gpus_does_not_hide_the_software_gpu() {
    let inherited = [
        ("HIP_VISIBLE_DEVICES", "1"),
        ("ROCR_VISIBLE_DEVICES", "GPU-4b2c1a9f00000000"),
        ("CUDA_VISIBLE_DEVICES", "-1"),
        ("HSA_OVERRIDE_GFX_VERSION_1", "10.3.0"),
    ];
    stop("count").with(|command| command.envs(inherited)).exits(CLEAN).says("finished");
}

#[test]
fn the_runtime_is_kept_from_other_drivers_and_from_the_profiler() {
    let script = "echo $HSA_ENABLE_DXG_DETECTION $HSA_TOOLS_DISABLE_REGISTER $ROCPROFILER_REGISTER_ENABLED \
                  ${GPU_DEVICE_ORDINAL-none} ${HSA_MODEL_LIB-none}";
    let inherited = ["HSA_ENABLE_DXG_DETECTION", "GPU_DEVICE_ORDINAL", "HSA_MODEL_LIB"].map(|name| (name, "1"));
    let consan = Consan::sim(TARGETS[0]).with(|command| command.envs(inherited));
    assert_eq!(consan.program("sh").program_args(["-c", script]).exits(CLEAN).stdout, "0 1 0 none none\n");
}

#[test]
fn a_program_that_chooses_a_gpu_too_many_is_told_why_it_has_none() {
    let consan = Consan::sim(TARGETS[0]).program("env").program_args(["HIP_VISIBLE_DEVICES=1"]);
    let outcome = consan.program_args([build("stops").compile()]).program_args(["count"]).exits(3);
    outcome.says("HIP_VISIBLE_DEVICES=1, which needs `--sim-gpus 2`");
}

#[test]
fn diagnostics_come_only_when_they_are_asked_for() {
    stop("count").env("CONSAN_LOG", "debug").exits(CLEAN).says("is count, with [8, 1, 1] workgroups");
    assert!(!stop("count").exits(CLEAN).stderr.contains("consan software GPU"));
}

/// As `rocminfo`, `rocm_agent_enumerator` and build scripts do.
#[test]
fn scripts_find_the_gpu_in_the_drivers_files() {
    let script = r#"
        test -c /dev/kfd && test -d /sys/module/amdgpu && cat /sys/module/amdgpu/initstate
        ls /sys/class/kfd/kfd/topology/nodes/
        find /sys/devices/virtual/kfd/kfd/topology -name properties | xargs grep -h gfx_target_version
        python3 -c 'import os; p = "/sys/class/kfd/kfd/topology/nodes/"
print([os.access(p + n + "/gpu_id", os.R_OK) and open(p + n + "/gpu_id").read() != "0\n" for n in sorted(os.listdir(p))])'
    "#;
    let outcome = Consan::sim("gfx1201").program("sh").program_args(["-ec", script]).exits(CLEAN);
    assert_eq!(outcome.stdout, "live\n0\n1\ngfx_target_version 120001\n[False, True]\n");
}
