//! What the `consan` command asks of the recorder, and what the recorder answers outside the trace.

use std::ffi::OsString;
use std::fmt::{self, Write as _};

use serde::{Deserialize, Serialize};

pub use super::filter::{FilterError, KernelFilter, NamePattern, PathPattern};
use crate::model::checks::Scope;
pub use crate::model::ranges::{RangeError, Ranges};

/// The environment variable that carries an encoded [`Request`].
pub const REQUEST_VARIABLE: &str = "CONSAN_REQUEST";

/// Linux allows 128 KiB for one environment variable.
const MAX_REQUEST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Absolute. The command creates the file, and every process appends to it, unless there is a socket.
    pub trace_path: OsString,
    /// Absolute. It holds the [socket](super::connection) of a command that analyses while the program runs.
    pub socket_folder: Option<OsString>,
    /// Absolute. The command creates the file, and every process appends [`Status`] lines to it. It should be in
    /// memory, since it has to report a full disk.
    pub status_path: OsString,
    pub scope: Scope,
    /// Patterns for a [`KernelFilter`].
    pub kernels: Vec<String>,
    pub skipped_kernels: Vec<String>,
    pub libraries: Vec<String>,
    pub skipped_libraries: Vec<String>,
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
    /// How many threads a process may pack records on.
    pub jobs: usize,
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
    /// The hook has seen a dispatch for the queue that the GPU knows by this address.
    Queue { pid: u32, address: u64 },
    /// The recorder could not do its job, for instance because the disk is full.
    Failed { pid: u32, reason: String },
}

impl Status {
    pub fn parse(line: &str) -> Option<Self> {
        match line.split_once(' ')? {
            ("hooked", pid) => Some(Self::Hooked { pid: pid.parse().ok()? }),
            ("queue", rest) => {
                let (pid, address) = rest.split_once(' ')?;
                Some(Self::Queue { pid: pid.parse().ok()?, address: address.parse().ok()? })
            }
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
            Self::Queue { pid, address } => write!(f, "queue {pid} {address}"),
            Self::Failed { pid, reason } => write!(f, "failed {pid} {}", reason.replace(['\n', '\r'], " ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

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
}
