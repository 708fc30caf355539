//! Suppression files: findings that are known, and no longer decide the status.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use consan_trace::request::{NamePattern, PathPattern};

use super::{Finding, Report, id, wording};
use crate::error::Error;
use crate::terminal::printable;

#[derive(Debug, Default)]
pub struct Suppressions(Vec<Line>);

#[derive(Debug)]
struct Line {
    /// As `known.txt:3: kernel:scan`.
    description: String,
    rule: Rule,
}

#[derive(Debug)]
enum Rule {
    Id(String),
    Kernel(NamePattern),
    Function(NamePattern),
    File(PathPattern),
    Library(PathPattern),
}

impl Suppressions {
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut all = Self::default();
        for path in paths {
            let bytes =
                fs::read(path).map_err(|error| Error::Usage(format!("cannot read {}: {error}", path.display())))?;
            all.add(path, &String::from_utf8_lossy(&bytes))?;
        }
        Ok(all)
    }

    fn add(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        if text.contains('\0') {
            return Err(Error::Usage(format!("{} is not UTF-8 text; save it as UTF-8", path.display())));
        }
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            // Files that were joined have a byte-order mark in the middle.
            let line = without_comment(line.trim_start_matches('\u{feff}')).trim();
            if !line.is_empty() {
                let rule = Rule::parse(line)
                    .map_err(|why| Error::Usage(format!("{}:{number}: bad line {number}: {why}", path.display())))?;
                self.0.push(Line { description: format!("{}:{number}: {line}", path.display()), rule });
            }
        }
        Ok(())
    }

    /// Moves the findings that match, here or in a report that was merged, to `suppressed`.
    pub fn apply(&self, report: &mut Report) {
        for line in &self.0 {
            let mut has_matched = false;
            for finding in report.findings.iter_mut().filter(|finding| line.rule.matches(finding)) {
                finding.suppressed_by.get_or_insert_with(|| line.description.clone());
                has_matched = true;
            }
            if line.rule.matches_everything() {
                report.capture.remarks.insert(format!("this suppression matches every kernel: {}", line.description));
            }
            if !has_matched && !report.unmatched_suppressions.contains(&line.description) {
                report.unmatched_suppressions.push(line.description.clone());
            }
        }
        report.suppressed.extend(report.findings.extract_if(.., |finding| finding.suppressed_by.is_some()));
    }
}

/// A baseline that suppresses every finding of the report, those that are suppressed already too.
pub fn baseline(report: &Report) -> String {
    let mut findings: Vec<_> =
        report.findings.iter().chain(&report.suppressed).filter(|it| !it.is_expected()).collect();
    // The order depends on no line number, so that the file changes only with the findings.
    findings.sort_by_key(|finding| (&finding.kernel, &finding.id));
    findings.dedup_by(|next, kept| next.source_id() == kept.source_id());
    let mut text =
        String::from("# Known findings, for `consan run --suppressions`. Delete a line once its race is mended.\n");
    for finding in findings {
        let comment = format!("{}: {}", wording::title(finding), finding.places());
        let _ = writeln!(text, "id:{}  # {}", finding.id, printable(&comment));
    }
    text
}

/// `\#` is part of a regular expression, and `[#]` of either kind of pattern. `#1}` ends the name of a lambda.
fn without_comment(line: &str) -> &str {
    let is_in_name = |rest: &str| rest.split_once('}').is_some_and(|(number, _)| number.parse::<u32>().is_ok());
    let start =
        line.match_indices('#').find(|&(at, _)| !line[..at].ends_with(['\\', '[']) && !is_in_name(&line[at + 1..]));
    start.map_or(line, |(at, _)| &line[..at])
}

impl Rule {
    fn parse(line: &str) -> Result<Self, String> {
        const FORMS: &str = "id:HEX, kernel:REGEX, function:REGEX, file:GLOB or library:GLOB";
        let (key, value) = line.split_once(':').ok_or_else(|| format!("`{line}` has no colon; write {FORMS}"))?;
        let (key, value) = (key.trim(), value.trim());
        let regex = || {
            NamePattern::new(value).map_err(|error| {
                let cause = error.to_string();
                format!("`{value}` is not a regular expression ({})", cause.lines().last().unwrap_or_default())
            })
        };
        let glob = || PathPattern::new(value).map_err(|error| format!("`{value}` is not a glob: {}", error.msg));
        match key.to_ascii_lowercase().as_str() {
            _ if value.is_empty() => Err(format!("`{key}:` has no value")),
            "id" if value.len() == id::DIGITS && value.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(Self::Id(value.to_ascii_lowercase()))
            }
            "id" => Err(format!("`{value}` is not an id, which has {} hexadecimal digits", id::DIGITS)),
            "kernel" => regex().map(Self::Kernel),
            "function" => regex().map(Self::Function),
            "file" => glob().map(Self::File),
            "library" => glob().map(Self::Library),
            _ => Err(format!("`{key}` is not a key; write {FORMS}")),
        }
    }

    fn matches(&self, finding: &Finding) -> bool {
        let mut frames = finding.accesses.iter().flat_map(|access| &access.site.frames).peekable();
        match self {
            Self::Id(known) => id::source_part(known) == finding.source_id(),
            Self::Kernel(name) => finding.kernels().chain([&finding.symbol]).any(|kernel| name.matches(kernel)),
            Self::Function(name) if frames.peek().is_none() => name.matches(&finding.kernel),
            Self::Function(name) => frames.any(|frame| name.matches(&frame.function)),
            Self::File(glob) => frames.any(|frame| glob.matches(&frame.file)),
            Self::Library(glob) => finding.library.as_ref().is_some_and(|library| glob.matches(library)),
        }
    }

    /// As `legacy|` does by a slip. A pattern that takes all of these unlike names is held to take any.
    fn matches_everything(&self) -> bool {
        let mut names =
            ('a'..='z').chain('A'..='Z').flat_map(|letter| [format!("{letter}"), format!("{letter}_2(int*)")]);
        match self {
            Self::Id(_) => false,
            Self::Kernel(pattern) | Self::Function(pattern) => names.all(|name| pattern.matches(&name)),
            Self::File(glob) | Self::Library(glob) => names.all(|name| glob.matches(&format!("/{name}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::sample;
    use super::*;

    fn applied(text: &str) -> Result<Report, String> {
        let mut suppressions = Suppressions::default();
        suppressions.add(Path::new("known"), text).map_err(|error| error.to_string())?;
        let mut report = Report { findings: vec![sample::missing_barrier()], ..sample::clean() };
        suppressions.apply(&mut report);
        Ok(report)
    }

    #[test]
    fn each_key_matches_what_it_names() {
        let hits = [
            "id:9f2c41d07a6b0000",
            "id:9f2c41d07a6b0102",
            r"kernel:^reduce\(",
            "kernel:^_Z6",
            "kernel:reduce(int*, int const*)",
            "function:reduce(int*, int const*)",
            "function:^red",
            "file:reduce.hip",
            "file:./src/*.hip",
            "file:/project/**/*",
            "library:libk*.so",
        ];
        let misses = [
            "id:0f2c41d07a6b0000",
            "kernel:scan",
            r"function:lambda\#1",
            "file:educe.hip",
            "file:[#]",
            "library:*.hip",
        ];
        for line in hits {
            let report = applied(line).unwrap();
            assert_eq!(report.suppressed[0].suppressed_by, Some(format!("known:1: {line}")));
            assert!(report.findings.is_empty() && report.unmatched_suppressions.is_empty());
        }
        for line in misses {
            assert_eq!(applied(line).unwrap().unmatched_suppressions, [format!("known:1: {line}")]);
        }
    }

    #[test]
    fn a_name_or_a_path_matches_itself() {
        let mut finding =
            Finding { kernel: "void each<f()::{lambda(int)#12}>(int (*) [4])".into(), ..sample::missing_barrier() };
        finding.frames_mut().for_each(|frame| frame.file = "/src/[old]/k.hip".into());
        for line in [format!("kernel:{} # why", finding.kernel), "file:[old]/k.hip".into()] {
            assert!(Rule::parse(without_comment(&line)).unwrap().matches(&finding), "{line}");
        }
    }

    #[test]
    fn a_line_that_matches_everything_works_and_gets_a_notice() {
        for line in ["kernel:legacy|", "kernel:.", "function:x*", r"kernel:^\w+", "file:*", "library:**/*"] {
            let report = applied(line).unwrap();
            let notice = format!("this suppression matches every kernel: known:1: {line}");
            assert_eq!((report.findings.len(), Vec::from_iter(report.capture.remarks)), (0, vec![notice]));
        }
        for line in ["kernel:legacy|reduce", "kernel:^$", "kernel:^.$", "kernel:^[a-z]", "file:*.hip"] {
            assert!(applied(line).unwrap().capture.remarks.is_empty(), "{line}");
        }
    }

    #[test]
    fn files_may_be_saved_and_typed_in_any_common_way() {
        for text in ["\u{feff}# old\r\n\r\n\t ID : 9F2C41D07A6B0000 # why\r\n", "# old\r\rKernel:reduce#why"] {
            let report = applied(text).unwrap();
            assert!(report.suppressed[0].suppressed_by.as_ref().unwrap().starts_with("known:3: "), "{text:?}");
        }
    }

    #[test]
    fn a_bad_line_is_named_by_number() {
        for line in ["reduce", "kernal:x", "kernel:", "kernel:(", "id:9f2c", "id:9f2c41d07a6b000g", "file:[a"] {
            assert!(applied(&format!("# first\r\n{line}")).unwrap_err().starts_with("known:2: "), "{line}");
        }
        assert!(applied("i\0d\0").unwrap_err().contains("not UTF-8"));
    }

    #[test]
    fn a_baseline_suppresses_its_findings_whatever_their_names() {
        let finding = Finding { kernel: "a\nkernel:(".into(), ..sample::missing_barrier() };
        let text = baseline(&Report { findings: vec![finding.clone(), finding], ..sample::clean() });
        assert_eq!(text.lines().count(), 2);
        assert!(applied(&text).unwrap().findings.is_empty());
    }
}
