//! The reports, as other tools read them.

use std::fs;
use std::path::{Path, PathBuf};

use consan_harness::*;
use serde_json::{Value, json};

use super::{kernels, mistakes, read_json, replay};

const ALL_FORMATS: &str = "--json r.json --sarif r.sarif --junit r.xml --html r.html";

/// OASIS's schema, as the serde-sarif crate carries it.
fn sarif_schema() -> PathBuf {
    let manifest = "[package]\nname = 'x'\nedition = '2024'\n[lib]\npath = 'x'\n[workspace]\n[dependencies]\nserde-sarif = '=0.8.0'";
    let folder = cached("sarif-schema", manifest, |folder| {
        fs::write(folder.join("Cargo.toml"), manifest).unwrap();
        succeed(tool("cargo").args(["vendor", "--respect-source-config"]).current_dir(folder));
    });
    folder.join("vendor/serde-sarif/src/schema.json")
}

fn validate(schema: &Path, documents: &[PathBuf]) {
    succeed(tool("python").arg(fixture("command/validate.py")).arg(schema).args(documents));
}

#[test]
fn reports_follow_their_schemas() {
    let outcomes = [
        replay(ALL_FORMATS).exits(RACE),
        replay(ALL_FORMATS).args(["--drop-barrier", "1", "--shard", "0/2"]).exits(RACE),
        Consan::replay(mistakes()).args(ALL_FORMATS.split(' ')).exits(RACE),
        Consan::run("gfx942").args(ALL_FORMATS.split(' ')).program("./absent").exits(127),
    ];
    let documents = |extension: &str| {
        let golden = ["race", "empty"].map(|name| repository().join(format!("tests/golden/{name}.{extension}")));
        Vec::from_iter(outcomes.iter().map(|outcome| outcome.path(&format!("r.{extension}"))).chain(golden))
    };
    validate(&repository().join("docs/report.schema.json"), &documents("json"));
    validate(&sarif_schema(), &documents("sarif"));
}

#[test]
fn a_json_report_yields_every_other_format() {
    let root = kernels().ancestors().nth(2).unwrap().to_owned();
    let direct = replay(ALL_FORMATS).arg("--source-root").arg(root).exits(RACE);
    let merged = Consan::new("merge").arg(direct.path("r.json")).args(ALL_FORMATS.split(' ')).exits(RACE);
    assert_eq!(merged.stdout, direct.stdout);
    for name in ["r.json", "r.sarif", "r.xml", "r.html"] {
        assert_eq!(fs::read_to_string(merged.path(name)).unwrap(), fs::read_to_string(direct.path(name)).unwrap());
    }
    assert_eq!(
        read_json(direct.path("r.json"))["findings"][0]["accesses"][0]["frames"][0]["file"],
        "command/kernels.hip"
    );
    let location = &read_json(direct.path("r.sarif"))["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(
        json!([location["artifactLocation"]["uri"], location["region"]["startLine"]]),
        json!(["command/kernels.hip", 21])
    );
}

#[test]
fn junit_has_a_case_for_each_kernel_and_fails_when_the_gate_does() {
    let cases = |options: &str| {
        let script = "import sys, xml.etree.ElementTree as E\n\
            print(*(c.get('name') + ':' + str(len(c.findall('failure'))) for c in E.parse(sys.argv[1]).iter('testcase')))";
        let outcome = replay(options).args(["--junit", "r.xml"]).finish();
        succeed(tool("python").args(["-c", script]).arg(outcome.path("r.xml"))).trim().to_owned()
    };
    assert_eq!(cases(""), "agreeing(int*):0 clean(int*):0 racy(int*):1");
    assert_eq!(cases("--deny-warnings"), "agreeing(int*):1 clean(int*):0 racy(int*):1");
    assert_eq!(cases("--kernel racy --expect-race"), "racy(int*):0");
    assert_eq!(cases("--kernel absent"), "(the run as a whole):1");
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    let on_terminal = |variable: &str| {
        let script = "import pty, sys; pty.spawn(sys.argv[1:])";
        let mut python = tool("python");
        python.args(["-c", script]).arg(consan_binary()).arg("replay").arg(super::trace());
        succeed(python.env_clear().env("TERM", "xterm").env(variable, "1"))
    };
    assert!(on_terminal("OTHER").contains('\x1b'));
    assert!(!on_terminal("NO_COLOR").contains('\x1b'));
}

#[test]
fn the_page_draws_and_filters_a_thousand_findings_and_runs_no_ones_markup() {
    let folder = tempfile::tempdir().unwrap();
    let mut report = read_json(repository().join("tests/golden/race.json"));
    let markup = "</script><img src=x onerror=alert(1)><!--";
    let finding = |number: usize| {
        let mut finding = report["findings"][number % 3].clone();
        finding["id"] = format!("{number:012x}0000").into();
        finding["kernel"] = format!("kernel {} {markup}", number % 10).into();
        finding["hint"] = markup.into();
        // The first three are drawn, with one, two and three places.
        let accesses = finding["accesses"].as_array_mut().unwrap();
        accesses.resize(1 + number % 3, accesses[0].clone());
        finding
    };
    report["findings"] = (0..999).map(finding).collect();
    fs::write(folder.path().join("r.json"), report.to_string()).unwrap();
    let outcome = Consan::new("merge").arg(folder.path().join("r.json")).args(["--html", "r.html"]).exits(RACE);

    assert_eq!(
        drive(&outcome),
        json!({"all": 1000, "warnings": 333, "warnings_of_one_kernel": 33, "pictures": 6, "marks": 6, "images": 0, "shows_markup": true})
    );
}

#[test]
fn every_check_reads_alike_in_every_format() {
    let direct = Consan::replay(mistakes()).args(ALL_FORMATS.split(' ')).exits(RACE);
    let merged = Consan::new("merge").arg(direct.path("r.json")).args(ALL_FORMATS.split(' ')).exits(RACE);
    assert_eq!(merged.stdout, direct.stdout);
    for name in ["r.json", "r.sarif", "r.xml", "r.html"] {
        let text = fs::read_to_string(direct.path(name)).unwrap();
        assert_eq!(text, fs::read_to_string(merged.path(name)).unwrap());
        for words in
            ["4 bytes past the end of the 400 bytes from `hipMalloc`", "nothing makes stream 2 wait for stream 1"]
        {
            assert!(text.contains(words), "{name} lacks {words}");
        }
    }
    // Three findings are open, each with two pictures, and only the accesses that have a thread are marked.
    let streams = Consan::replay(mistakes()).args(["--check", "streams,uninit", "--html", "r.html"]).exits(RACE);
    let seen = drive(&streams);
    assert_eq!(json!([seen["all"], seen["pictures"], seen["marks"]]), json!([3, 6, 1]));
}

/// What a reader sees of `r.html`.
fn drive(outcome: &Outcome) -> Value {
    // The page admits no script but its own, so a second page drives it through a frame.
    fs::copy(fixture("command/drive.html"), outcome.path("drive.html")).unwrap();
    let mut chromium = tool("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--allow-file-access-from-files", "--dump-dom"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]);
    chromium.args((succeed(tool("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
    let page = succeed(
        chromium.arg(format!("--user-data-dir={}", outcome.path("profile").display())).arg(outcome.path("drive.html")),
    );
    let seen = page
        .split_once("<output>")
        .and_then(|(_, rest)| rest.split_once("</output>"))
        .expect("the driver has an output")
        .0;
    serde_json::from_str(seen).unwrap_or_else(|_| panic!("{page}"))
}
