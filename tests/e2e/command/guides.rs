//! The examples that the guides show, and the reference's completeness.

use std::fs;

use consan_harness::*;

/// Builds the CMake example with this source, and runs ctest. Returns whether it passed, and what it printed.
fn ctest(source: &str) -> (bool, String) {
    let example = repository().join("docs/examples/cmake");
    let [project, launcher] =
        ["CMakeLists.txt", "under-consan.sh"].map(|name| (name, fs::read_to_string(example.join(name)).unwrap()));
    let files = [project, launcher, ("reverse_test.cpp", source.to_owned())];
    let compiler = format!("-DCMAKE_CXX_COMPILER={}", Toolchain::primary().hipcc.display());
    let consan = format!("-DCONSAN={}", consan_binary().display());
    let folder = cached("cmake", (&files, &compiler, &consan), |folder| {
        files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        succeed(tool("cmake").args(["-B", "build", &compiler, &consan]).current_dir(folder));
        succeed(tool("cmake").args(["--build", "build"]).current_dir(folder));
    });
    let scratch = tempfile::tempdir().unwrap();
    let mut ctest = tool("ctest");
    ctest.args(["--test-dir", "build", "--output-on-failure", "--no-tests=error"]).current_dir(folder);
    let output = ctest.env("TMPDIR", scratch.path()).env("CONSAN_OPTIONS", "--sim gfx942").output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
}

#[test]
fn the_cmake_example_fails_until_the_hint_is_applied() {
    let source = fs::read_to_string(repository().join("docs/examples/cmake/reverse_test.cpp")).unwrap();
    let (has_passed, text) = ctest(&source);
    assert!(!has_passed && text.contains("and the read at reverse_test.cpp:9; put `__syncthreads()`"), "{text}");
    let (has_passed, text) =
        ctest(&source.replace("  data[threadIdx.x] =", "  __syncthreads();\n  data[threadIdx.x] ="));
    assert!(has_passed, "{text}");
}

#[test]
fn the_pytest_example_fails_until_the_hint_is_applied() {
    let toolchain = Toolchain::all().last().unwrap();
    let python = Python::like(&Build::fixture("command/kernels.hip").toolchain(toolchain).compile());
    let hip = &python.hip;

    let example = repository().join("docs/examples/pytest");
    let pytest = |source: &str| {
        let conftest = fs::read_to_string(example.join("conftest.py")).unwrap();
        // Triton's cache is keyed by paths, so the files stay in one place.
        let folder = cached("pytest", (source, &conftest, hip), |folder| {
            fs::write(folder.join("test_kernels.py"), source)
                .and(fs::write(folder.join("conftest.py"), &conftest))
                .unwrap();
        });
        let pytest = python.with_plugin("-m").args(["pytest", "--consan=--sim gfx942 --memory lds,global"]);
        pytest.arg(&folder).env("TRITON_LIBHIP_PATH", hip).env("TRITON_CACHE_DIR", folder.join("cache"))
    };
    let source = fs::read_to_string(example.join("test_kernels.py")).unwrap();
    pytest(&source)
        .exits(RACE)
        .says("1 failed, 1 passed")
        .says("::test_reverse_in_place (call)")
        .says("test_kernels.py:16; put `tl.debug_barrier()`");
    pytest(&source.replace("    tl.store(data", "    tl.debug_barrier()\n    tl.store(data"))
        .exits(CLEAN)
        .says("2 passed");
}

#[test]
fn every_option_in_the_help_is_in_the_reference_and_the_man_pages() {
    let reference = fs::read_to_string(repository().join("docs/commands.md")).unwrap();
    let manuals = Consan::new("manuals").arg(".").exits(CLEAN);
    for command in ["run", "replay", "merge", "inspect", "sim", "doctor"] {
        let help = Consan::new(command).arg("--help").exits(CLEAN).stdout;
        let page =
            fs::read_to_string(manuals.path(&format!("man/man1/consan-{command}.1"))).unwrap().replace(r"\-", "-");
        assert!(reference.contains(&format!("consan {command}")), "{command}");
        let words = help.split(|c: char| !c.is_ascii_alphabetic() && c != '-');
        for option in words.filter(|word| word.starts_with("--") && !["--", "--help"].contains(word)) {
            assert!(reference.contains(&format!("`{option}")) && page.contains(option), "{command} {option}");
        }
    }
    assert!(manuals.path("zsh/site-functions/_consan").exists());
}
