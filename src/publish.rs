//! The last steps of `run`, `replay` and `merge`: suppress, judge, and write every report, however the work ends.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use clap::Args;

use crate::error::Error;
use crate::options::{create, expand, is_stream, output_path};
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
}

impl Publisher {
    /// For a command line that does not parse: it may still name reports, and stale ones must not survive.
    pub fn salvaged_from(arguments: &[OsString]) -> Self {
        let options: Vec<_> = arguments.iter().map(|word| word.as_bytes()).take_while(|word| word != b"--").collect();
        let path = |option: &str| {
            let value =
                options.iter().enumerate().rev().find_map(|(at, word)| match word.strip_prefix(option.as_bytes())? {
                    [] => options.get(at + 1).copied().filter(|value| !value.starts_with(b"-")),
                    rest => rest.strip_prefix(b"="),
                });
            expand(OsStr::from_bytes(value?)).ok().filter(|path| is_report(path))
        };
        Self {
            json: path("--json"),
            sarif: path("--sarif"),
            junit: path("--junit"),
            html: path("--html"),
            ..Self::default()
        }
    }

    /// Refuses to write over an input, or twice to one file. `others` are the command's own outputs.
    pub fn check_paths(&self, inputs: &[PathBuf], others: &[&Option<PathBuf>]) -> Result<(), Error> {
        let reports = [&self.json, &self.sarif, &self.junit, &self.html];
        let mut taken: Vec<_> = inputs.iter().collect();
        // A baseline may be written over the one that was read.
        for (outputs, also_taken) in
            [(&[&self.write_suppressions][..], &self.suppressions[..]), (&reports, &[]), (others, &[])]
        {
            for output in outputs.iter().copied().flatten().filter(|path| !is_stream(path)) {
                if taken.iter().any(|other| is_same_file(other, output)) {
                    return Err(Error::Usage(format!("{} is named twice, and would be overwritten", output.display())));
                }
                taken.push(output);
            }
            taken.extend(also_taken);
        }
        Ok(())
    }

    pub fn publish(&self, console: &Console, work: impl FnOnce() -> Result<Report, Error>) -> Result<Status, Error> {
        let mut report = self.conclude(work).inspect_err(|error| self.write_error(error))?;
        let mut failures = self.write_reports(&report);
        if let Some(path) = &self.write_suppressions {
            // An empty baseline from a run that checked nothing would only destroy the old one.
            if matches!(report.verdict, Verdict::Clean | Verdict::Race) || !report.findings.is_empty() {
                failures.extend(write(path, &suppressions::baseline(&report)).err());
            } else {
                console.say(format_args!("{} was not written, since the check did not finish", path.display()));
            }
        }
        let amend = |report: &mut Report, failures: Vec<Error>| {
            report.capture.failures.extend(failures.iter().map(Error::to_string));
            judge(report, self.policy);
            self.write_reports(report);
        };
        if !failures.is_empty() {
            amend(&mut report, failures);
        }
        if let Err(error) = console.print(&text::render(&report, &self.roots(), console.has_colour())) {
            terminal::say(format_args!("error: {error}"));
            amend(&mut report, vec![error]);
        }
        Ok(report.exit_status)
    }

    /// The error itself is what the user needs to hear, so a failure to write it is not told.
    pub fn write_error(&self, error: &Error) {
        self.write_reports(&Report::of_error(error));
    }

    fn conclude(&self, work: impl FnOnce() -> Result<Report, Error>) -> Result<Report, Error> {
        // This finds a bad path before the work, and leaves no stale report even after SIGKILL.
        let unfinished =
            Report::of_error(&Error::Failed("consan has not finished; it is running or was killed".into()));
        for (path, render) in self.reports().filter(|(path, _)| !is_stream(path)) {
            write(path, &render(&unfinished, &[]))?;
        }
        let suppressions = Suppressions::read(&self.suppressions)?;
        let mut report = work()?;
        suppressions.apply(&mut report);
        if let Some(root) = &self.source_root {
            report.relativise(root);
        }
        judge(&mut report, self.policy);
        Ok(report)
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

    fn write_reports(&self, report: &Report) -> Vec<Error> {
        self.reports().filter_map(|(path, render)| write(path, &render(report, &self.roots())).err()).collect()
    }

    fn roots(&self) -> Vec<PathBuf> {
        spellings(self.source_root.as_deref().unwrap_or(Path::new(".")))
    }
}

type Render = fn(&Report, &[PathBuf]) -> String;

fn write(path: &Path, text: &str) -> Result<(), Error> {
    create(path)?.write_all(text.as_bytes()).map_err(Error::file("write", path))
}

/// In a garbled command line, the word after `--json` may be a trace or the program.
fn is_report(path: &Path) -> bool {
    let mut first = [0];
    !is_stream(path)
        && File::open(path).and_then(|mut file| file.read(&mut first)).map_or(true, |_| b"{<\0".contains(&first[0]))
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    match [one, other].map(|path| fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))) {
        [Ok(one), Ok(other)] => one == other,
        _ => path::absolute(one).ok() == path::absolute(other).ok(),
    }
}
