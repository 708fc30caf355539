//! The examples that the guides show, and the reference's completeness.

use std::fs;

use consan_harness::*;

#[test]
fn the_cmake_example_fails_until_the_hint_is_applied() {
    let folder = tempfile::tempdir().unwrap();
    succeed(tool("cp").arg("-r").arg(repository().join("docs/examples/cmake/.")).arg(folder.path()));
    let in_project = |name: &str| {
        let mut command = tool(name);
        command.current_dir(&folder).env("TMPDIR", folder.path()).env("CONSAN_OPTIONS", "--sim gfx942");
        command
    };
    let compiler = format!("-DCMAKE_CXX_COMPILER={}", Toolchain::primary().hipcc.display());
    succeed(in_project("cmake").args(["-B", "build", &compiler, &format!("-DCONSAN={}", consan_binary().display())]));
    let test = || {
        succeed(in_project("cmake").args(["--build", "build"]));
        in_project("ctest").args(["--test-dir", "build", "--output-on-failure"]).output().unwrap()
    };
    let racy = test();
    let text = String::from_utf8_lossy(&racy.stdout);
    assert!(
        !racy.status.success() && text.contains("and the read at reverse_test.cpp:9; put `__syncthreads()`"),
        "{text}"
    );

    let source = folder.path().join("reverse_test.cpp");
    fs::write(
        &source,
        fs::read_to_string(&source)
            .unwrap()
            .replace("  data[threadIdx.x] =", "  __syncthreads();\n  data[threadIdx.x] ="),
    )
    .unwrap();
    let mended = test();
    assert!(mended.status.success(), "{}", String::from_utf8_lossy(&mended.stdout));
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
