use std::fs;

use consan_harness::{CLEAN, INCOMPLETE, RACE};

use super::{Expectations, runtimes};

#[test]
fn modules_from_a_file_and_from_hiprtc_are_recorded() {
    for runtime in runtimes() {
        let outcome = runtime.run("hiprtc").program_args([format!("module={}", runtime.clean_module())]).exits(RACE);
        assert_eq!(outcome.recorded_whole(2).findings()[0]["dispatch"]["index"], 0);
    }
}

#[test]
fn a_kernel_reloaded_at_the_same_address_gets_a_new_clone() {
    for runtime in runtimes() {
        let (clean, racy) = (runtime.clean_module(), runtime.racy_module());
        let launches = [&clean, &clean, &racy, &clean].map(|module| ("memory", module.as_str()));
        let outcome = runtime.run_plain(&launches).exits(RACE).recorded_whole(4);
        let addresses: Vec<_> = outcome.stdout.lines().collect();
        assert!(addresses[1] == addresses[2] && addresses[2] == addresses[3], "no address came back: {outcome}");
        let [finding] = outcome.findings() else { panic!("expected one finding from {outcome}") };
        assert_eq!(finding["dispatch"]["index"], 2);
    }
}

#[test]
fn every_way_of_loading_in_plain_hsa_is_seen_even_after_a_restart() {
    for runtime in runtimes() {
        let module = runtime.clean_module();
        let launches = ["file", "memory", "legacy", "restart"].map(|how| (how, module.as_str()));
        runtime.run_plain(&launches).exits(CLEAN).recorded_whole(4);
    }
}

#[test]
fn a_compressed_librarys_kernels_are_attributed_to_it() {
    for runtime in runtimes() {
        let library = runtime.build("library", "-shared -fPIC --offload-compress");
        let suppressions = tempfile::NamedTempFile::new().unwrap();
        fs::write(&suppressions, "library:*/library\n").unwrap();
        runtime
            .run("racy")
            .program_args([format!("library={}", library.display())])
            .arg("--suppressions")
            .arg(suppressions.path())
            .exits(RACE)
            .recorded_whole(2)
            .blames(&["racy"]);
    }
}

#[test]
fn a_kernel_that_cannot_be_rewritten_runs_unchanged_and_is_named() {
    for runtime in runtimes() {
        let (unknown, clean) = (runtime.module("-DRACY=0 -DUNKNOWN_CODE"), runtime.clean_module());
        let outcome =
            runtime.run_plain(&[("file", &clean), ("_exit", &unknown)]).exits(INCOMPLETE).program_ended_with(0);
        assert_eq!(outcome.says("`loaded`").report["dispatches"], 1);
    }
}
