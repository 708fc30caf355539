//! What the `consan` command asks of the recorder, and what the recorder answers outside the trace.

use std::ffi::OsString;
use std::fmt::{self, Write as _};
use std::str::FromStr;

use regex::RegexSet;
use serde::{Deserialize, Serialize};

/// The environment variable that carries an encoded [`Request`].
pub const REQUEST_VARIABLE: &str = "CONSAN_REQUEST";

/// Linux allows 128 KiB for one environment variable.
const MAX_REQUEST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Absolute. The command creates the file, and every process appends to it.
    pub trace_path: OsString,
    /// Absolute. The command creates the file, and every process appends [`Status`] lines to it. It should be in
    /// memory, since it has to report a full disk.
    pub status_path: OsString,
    pub checks_global: bool,
    /// Patterns for a [`KernelFilter`].
    pub kernels: Vec<String>,
    pub skipped_kernels: Vec<String>,
    /// Counted in each process, among the dispatches that pass the kernel filter.
    pub dispatches: Option<Ranges>,
    /// Flattened, with x fastest.
    pub workgroups: Option<Ranges>,
    /// How many dispatches of each kernel and launch shape a process records.
    pub per_kernel: Option<u64>,
    /// For the whole file, whichever processes fill it.
    pub max_trace_bytes: Option<u64>,
    /// The environment variable whose value labels each dispatch.
    pub label_variable: Option<OsString>,
}

#[derive(Debug, thiserror::Error)]
#[error("{REQUEST_VARIABLE} was not set by this version of consan")]
pub struct RequestError;

impl Request {
    /// The value for [`REQUEST_VARIABLE`].
    pub fn encode(&self) -> String {
        let bytes = bincode::serde::encode_to_vec(self, bincode::config::standard())
            .expect("a request holds only strings and integers");
        bytes.iter().fold(String::new(), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        })
    }

    pub fn decode(text: &str) -> Result<Self, RequestError> {
        let byte_at = |start| u8::from_str_radix(text.get(start..start + 2)?, 16).ok();
        let bytes: Vec<u8> = (0..text.len()).step_by(2).map(byte_at).collect::<Option<_>>().ok_or(RequestError)?;
        let config = bincode::config::standard().with_limit::<MAX_REQUEST_BYTES>();
        match bincode::serde::decode_from_slice(&bytes, config) {
            Ok((request, length)) if length == bytes.len() => Ok(request),
            _ => Err(RequestError),
        }
    }
}

/// One line of the file at [`Request::status_path`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// The hook is in place. A process that used the GPU and never said so has escaped it.
    Hooked { pid: u32 },
    /// The recorder could not do its job, for instance because the disk is full.
    Failed { pid: u32, reason: String },
}

impl Status {
    pub fn parse(line: &str) -> Option<Self> {
        match line.split_once(' ')? {
            ("hooked", pid) => Some(Self::Hooked { pid: pid.parse().ok()? }),
            ("failed", rest) => {
                let (pid, reason) = rest.split_once(' ')?;
                Some(Self::Failed { pid: pid.parse().ok()?, reason: reason.to_owned() })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hooked { pid } => write!(f, "hooked {pid}"),
            Self::Failed { pid, reason } => write!(f, "failed {pid} {}", reason.replace(['\n', '\r'], " ")),
        }
    }
}

/// `--kernel` and `--skip-kernel`.
#[derive(Clone, Debug, Default)]
pub struct KernelFilter {
    wanted: RegexSet,
    skipped: RegexSet,
}

impl KernelFilter {
    pub fn new(wanted: &[String], skipped: &[String]) -> Result<Self, regex::Error> {
        Ok(Self { wanted: RegexSet::new(wanted)?, skipped: RegexSet::new(skipped)? })
    }

    pub fn selects(&self, mangled: &str, demangled: &str) -> bool {
        let matches = |patterns: &RegexSet| patterns.is_match(mangled) || patterns.is_match(demangled);
        (self.wanted.is_empty() || matches(&self.wanted)) && !matches(&self.skipped)
    }
}

/// A set of indices, written like `0-9,20,100-`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges {
    /// Inclusive, sorted, and neither overlapping nor touching.
    spans: Vec<(u64, u64)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RangeError {
    #[error("`{0}` is not a number or a range; write something like 0-9,20,100-")]
    Malformed(String),
    #[error("the range `{0}` ends before it starts")]
    Backwards(String),
}

impl Ranges {
    pub fn contains(&self, index: u64) -> bool {
        let candidate = self.spans.partition_point(|&(_, last)| last < index);
        self.spans.get(candidate).is_some_and(|&(first, _)| first <= index)
    }

    /// The first and last index of each span, in order. An open span ends at `u64::MAX`.
    pub fn spans(&self) -> &[(u64, u64)] {
        &self.spans
    }

    /// How many of the indices are less than `end`.
    pub fn count_below(&self, end: u64) -> u64 {
        self.spans.iter().map(|&(first, last)| last.saturating_add(1).min(end).saturating_sub(first)).sum()
    }
}

impl FromStr for Ranges {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, RangeError> {
        let mut spans = text.split(',').map(|span| parse_span(span.trim())).collect::<Result<Vec<_>, _>>()?;
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1.saturating_add(1);
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Ok(Self { spans })
    }
}

fn parse_span(text: &str) -> Result<(u64, u64), RangeError> {
    let number = |digits: &str| digits.trim().parse().map_err(|_| RangeError::Malformed(text.to_owned()));
    let (first, last) = match text.split_once('-') {
        None => (number(text)?, number(text)?),
        Some((first, "")) => (number(first)?, u64::MAX),
        Some((first, last)) => (number(first)?, number(last)?),
    };
    if first <= last { Ok((first, last)) } else { Err(RangeError::Backwards(text.to_owned())) }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, &(first, last)) in self.spans.iter().enumerate() {
            let separator = if position == 0 { "" } else { "," };
            match last {
                u64::MAX => write!(f, "{separator}{first}-")?,
                _ if first == last => write!(f, "{separator}{first}")?,
                _ => write!(f, "{separator}{first}-{last}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    #[test]
    fn ranges_are_inclusive_sorted_and_merged() {
        let ranges: Ranges = "100-, 20,3-9,0-4,10,200-300".parse().unwrap();
        assert_eq!(ranges.to_string(), "0-10,20,100-");
        assert!([0, 10, 20, 100, u64::MAX].into_iter().all(|index| ranges.contains(index)));
        assert!(![11, 19, 21, 99].into_iter().any(|index| ranges.contains(index)));
        assert_eq!(ranges.count_below(102), 14);
    }

    #[test]
    fn a_bad_range_is_named() {
        for text in ["", "-3", "1-2-3", "x", "99999999999999999999"] {
            assert_eq!(text.parse::<Ranges>(), Err(RangeError::Malformed(text.to_owned())));
        }
        assert_eq!("1,9-3".parse::<Ranges>(), Err(RangeError::Backwards("9-3".to_owned())));
    }

    #[test]
    fn a_request_survives_the_environment() {
        let request = Request {
            trace_path: OsString::from_vec(b"/not utf-8: \xff".to_vec()),
            workgroups: Some("1,5-".parse().unwrap()),
            ..Request::default()
        };
        let text = request.encode();
        assert_eq!(Request::decode(&text).unwrap(), request);
        assert!([&text[1..], &text[..20], "é", ""].iter().all(|text| Request::decode(text).is_err()));
    }

    #[test]
    fn a_status_is_one_line() {
        let line = Status::Failed { pid: 7, reason: "no\nroom".to_owned() }.to_string();
        assert_eq!(Status::parse(&line), Some(Status::Failed { pid: 7, reason: "no room".to_owned() }));
    }

    #[test]
    fn skipping_wins_and_either_name_matches() {
        let filter = KernelFilter::new(&["^scan<".to_owned()], &["Id".to_owned()]).unwrap();
        assert!(filter.selects("_Z4scanIfE", "scan<float>"));
        assert!(!filter.selects("_Z4scanIdE", "scan<double>"));
        assert!(!filter.selects("sort", "sort"));
        assert!(KernelFilter::default().selects("sort", "sort"));
    }
}
