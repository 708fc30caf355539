//! The last steps of `run`, `replay` and `merge`: suppress, judge, and write every report, however the work ends.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::Args;

use crate::error::Error;
use crate::options::{expand, output_path};
use crate::output::{Files, is_same_file, is_stdout, is_stream, may_be_report, write};
use crate::report::format::{html, json, junit, sarif, text};
use crate::report::source::spellings;
use crate::report::suppressions::{self, Suppressions};
use crate::report::verdict::{Policy, judge};
use crate::report::{Report, Verdict};
use crate::status::Status;
use crate::terminal::{self, Console};

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Reports")]
pub struct Publisher {
    /// Write the report as JSON, which `consan merge` turns into any other format
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    json: Option<PathBuf>,
    /// Write the report as SARIF 2.1.0, for code scanning
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    sarif: Option<PathBuf>,
    /// Write the report as JUnit XML, with a test case for each kernel
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    junit: Option<PathBuf>,
    /// Write the report as one self-contained web page
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    html: Option<PathBuf>,
    /// Make the paths in reports relative to DIR
    #[arg(long, value_name = "DIR")]
    source_root: Option<PathBuf>,
    /// Accept the findings that FILE names, by id:HEX, kernel:REGEX, function:REGEX, file:GLOB or library:GLOB
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Write a suppression for every finding: a baseline for --suppressions
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    write_suppressions: Option<PathBuf>,
    #[command(flatten)]
    pub policy: Policy,
    /// Read before the work starts.
    #[arg(skip)]
    known: OnceLock<Suppressions>,
}

impl Publisher {
    /// For a command line that does not parse: it may still name reports, and stale ones must not survive.
    pub fn salvaged_from(arguments: &[OsString]) -> Self {
        let options: Vec<_> = arguments.iter().map(|word| word.as_bytes()).take_while(|word| word != b"--").collect();
        let value_of = |option: &str| {
            options.iter().enumerate().rev().find_map(|(at, word)| match word.strip_prefix(option.as_bytes())? {
                [] => options.get(at + 1).copied().filter(|value| !value.starts_with(b"-") || value == b"-"),
                rest => rest.strip_prefix(b"="),
            })
        };
        let path_of = |word: &[u8]| expand(OsStr::from_bytes(word)).ok();
        // Any other word may name an input or another output, and so may this one, if a name was forgotten.
        let values = options.iter().filter_map(|word| path_of(word.rsplit(|&byte| byte == b'=').next()?));
        let files = Files { outputs: values.collect(), ..Files::default() };
        let is_safe = |path: &PathBuf| {
            (is_stdout(path) || !is_stream(path) && may_be_report(path)) && files.check_output(path).is_ok()
        };
        let [json, sarif, junit, html] =
            ["--json", "--sarif", "--junit", "--html"].map(|option| path_of(value_of(option)?).filter(is_safe));
        Self { json, sarif, junit, html, ..Self::default() }
    }

    /// Refuses to write over a trace, an input or another output. `files` are the command's own.
    pub fn check_paths(&self, mut files: Files) -> Result<(), Error> {
        files.outputs.extend(self.outputs().cloned());
        // A baseline may be written over the one that was read.
        let is_refreshed = |known: &Path| self.write_suppressions.iter().any(|new| is_same_file(known, new));
        files.inputs.extend(self.suppressions.iter().filter(|known| !is_refreshed(known)).cloned());
        files.check().inspect_err(|error| {
            for (path, render) in self.reports().filter(|(path, _)| files.check_output(path).is_ok()) {
                let _ = write(path, &render(&Report::of_error(error), &[]));
            }
        })
    }

    /// Where the text report goes, for a command that runs no program.
    pub fn console(&self) -> Console {
        Console::beside(self.outputs())
    }

    pub fn publish(&self, console: &Console, work: impl FnOnce() -> Result<Report, Error>) -> Result<Status, Error> {
        let mut report = self.conclude(work).inspect_err(|error| self.write_error(error))?;
        let roots = self.roots();
        let mut reports = Vec::from_iter(self.reports());
        // What has gone to a stream cannot be amended, so streams come last.
        reports.sort_by_key(|(path, _)| (is_stream(path), is_stdout(path)));
        let amend = |report: &mut Report, outcome: Result<(), Error>| {
            let Err(error) = outcome else { return };
            report.capture.failures.insert(error.to_string());
            judge(report, self.policy);
            for (path, render) in reports.iter().filter(|(path, _)| !is_stream(path)) {
                let _ = write(path, &render(report, &roots));
            }
        };
        let outcome = self.write_baseline(&report, console);
        amend(&mut report, outcome);
        for (path, render) in &reports {
            let outcome = write(path, &render(&report, &roots));
            amend(&mut report, outcome);
        }
        let outcome = console.print(&text::render(&report, &roots, console.has_colour()));
        amend(&mut report, outcome.inspect_err(|error| terminal::say(format_args!("error: {error}"))));
        Ok(report.exit_status)
    }

    fn write_baseline(&self, report: &Report, console: &Console) -> Result<(), Error> {
        let Some(path) = &self.write_suppressions else { return Ok(()) };
        // An empty baseline from a run that checked nothing would only destroy the old one.
        if matches!(report.verdict, Verdict::Clean | Verdict::Race) || !report.findings.is_empty() {
            return write(path, &suppressions::baseline(report));
        }
        console.say(format_args!("{} was not written, since the check did not finish", path.display()));
        Ok(())
    }

    /// The error itself is what the user needs to hear, so a failure to write it is not told.
    pub fn write_error(&self, error: &Error) {
        for (path, render) in self.reports() {
            let _ = write(path, &render(&Report::of_error(error), &[]));
        }
    }

    fn conclude(&self, work: impl FnOnce() -> Result<Report, Error>) -> Result<Report, Error> {
        // This finds a bad path before the work, and leaves no stale report even after SIGKILL.
        let unfinished =
            Report::of_error(&Error::Failed("consan has not finished; it is running or was killed".into()));
        for (path, render) in self.reports().filter(|(path, _)| !is_stream(path)) {
            write(path, &render(&unfinished, &[]))?;
        }
        let known = Suppressions::read(&self.suppressions)?;
        self.known.get_or_init(|| known);
        Ok(self.settle(work()?, self.policy))
    }

    /// The JSON that tells a running program what was found in a part of it. Call this from the work that is published.
    pub fn answer(&self, part: Report) -> String {
        let mut report = self.settle(part, Policy { expects_race: false, ..self.policy });
        report.unmatched_suppressions.clear();
        serde_json::json!({ "text": text::render(&report, &self.roots(), false), "report": report }).to_string()
    }

    fn settle(&self, mut report: Report, policy: Policy) -> Report {
        self.known.get_or_init(Suppressions::default).apply(&mut report);
        if let Some(root) = &self.source_root {
            report.relativise(root);
        }
        judge(&mut report, policy);
        report
    }

    fn reports(&self) -> impl Iterator<Item = (&PathBuf, Render)> {
        let formats: [(_, Render); 4] = [
            (&self.json, |report, _| json::render(report)),
            (&self.sarif, sarif::render),
            (&self.junit, junit::render),
            (&self.html, |report, _| html::render(report)),
        ];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_ref()?, render)))
    }

    fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.reports().map(|(path, _)| path).chain(&self.write_suppressions)
    }

    fn roots(&self) -> Vec<PathBuf> {
        spellings(self.source_root.as_deref().unwrap_or(Path::new(".")))
    }
}

type Render = fn(&Report, &[PathBuf]) -> String;
