//! Where outputs may go.

use std::fs;
use std::os::unix::fs::symlink;

use consan_harness::*;
use serde_json::Value;

use super::{files_in, kernels, read_json, replay, run, trace};

/// `consan LINE`, in a folder of the test's.
fn consan_in(folder: &tempfile::TempDir, line: &str) -> Consan {
    let (command, rest) = line.split_once(' ').unwrap();
    Consan::new(command).args(rest.split(' ')).with(|command| command.current_dir(folder))
}

#[test]
fn no_output_replaces_a_trace_a_program_an_input_or_another_output() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for (name, from) in [("a.trace", trace()), ("b.trace", trace()), ("app", &kernels())] {
        fs::copy(from, path(name)).unwrap();
    }
    consan_in(&folder, "replay a.trace --json r.json --write-suppressions known").exits(RACE);
    fs::write(path("test.py"), "import torch").unwrap();
    fs::hard_link(path("r.json"), path("hard")).unwrap();
    symlink(".", path("here")).unwrap();
    symlink("new", path("dangling")).unwrap();
    let contents =
        || Vec::from_iter(files_in(folder.path()).into_iter().map(|name| (fs::read(path(&name)).ok(), name)));
    let before = contents();

    for line in [
        "replay --json a.trace b.trace",
        "replay --write-suppressions a.trace b.trace",
        "replay --html ./b.trace b.trace",
        "replay b.trace --suppressions known --junit known",
        "replay b.trace --suppressions known --write-suppressions known --sarif known",
        "replay b.trace --json new --sarif here/new",
        "replay b.trace --json new --write-suppressions dangling",
        "merge r.json --json hard",
        "merge --html a.trace r.json",
        "inspect --json a.trace b.trace",
        "inspect --json app b.trace",
        "run --log-file a.trace -- true",
        "run -o new --json new -- true",
        "run -o known --suppressions known -- true",
        "run -o app -- ./app",
        "run -o ./app racy",
        "run --json test.py -- python test.py",
    ] {
        consan_in(&folder, line).exits(USAGE).says("would be overwritten");
        assert!(contents() == before, "{line}");
    }
    // These do not even parse.
    for line in ["replay --json a.trace", "merge --json r.json", "merge r.json --json=./r.json --bad", "run --json app"]
    {
        consan_in(&folder, line).exits(USAGE);
        assert!(contents() == before, "{line}");
    }

    consan_in(&folder, "replay --html a.trace b.trace --json r.json").exits(USAGE);
    assert_eq!(read_json(path("r.json"))["verdict"], "error", "a stale report survived");
    consan_in(&folder, "replay a.trace --json /dev/null --sarif /dev/null --write-suppressions /dev/null").exits(RACE);
    consan_in(&folder, "run --sim gfx942 -o a.trace --json r.json -- true r.json").exits(EMPTY);
}

#[test]
fn a_dash_is_standard_output() {
    let files = replay("--json json --sarif sarif --junit junit --html html --write-suppressions write-suppressions");
    let files = files.exits(RACE);
    for name in files_in(&files.path("")) {
        for consan in [replay(""), Consan::new("merge").arg(files.path("json"))] {
            let outcome = consan.args([&format!("--{name}"), "-"]).exits(RACE);
            assert_eq!(outcome.stdout, fs::read_to_string(files.path(&name)).unwrap());
            assert!(outcome.stderr == files.stdout && files_in(&outcome.path("")).is_empty(), "{outcome}");
        }
    }
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for file in [trace(), &kernels()] {
        let outcome = Consan::new("inspect").arg(file).args(["--json", "-"]).exits(CLEAN).says("sites instrumented");
        assert_eq!(json(&outcome.stdout)["exit_status"], 0);
    }
    let stdout = run("--json -", "clean").exits(CLEAN).stdout;
    assert_eq!(json(stdout.strip_prefix("finished\n").unwrap())["verdict"], "clean");
    assert!(run("--log-file -", "clean").exits(CLEAN).stdout.contains("no race found"));
    // Whatever goes wrong, there is one document, and it says so.
    for (options, status) in [("--junit /dev/full", FAILED), ("--bad", USAGE)] {
        assert_eq!(
            json(&replay("--kernel clean --json -").args(options.split(' ')).exits(status).stdout)["verdict"],
            "error"
        );
    }

    replay("--json - --sarif -").exits(USAGE).says("only one output");
    run("-o -", "clean").exits(USAGE).says("name a file");
    assert_eq!(files_in(&replay("--sarif ./-").exits(RACE).path("")), ["-"]);
}
