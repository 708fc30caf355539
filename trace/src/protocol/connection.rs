//! The socket between the recorders and a `consan run` that analyses while the program runs.
//!
//! Every connection starts with a [`Greeting`]. The launcher stops a recorder by closing its connection, and slows it
//! down by not reading. What a recorder has sent arrives even if its process is killed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Greeting {
    /// One process's frames follow, as they would lie in a file.
    Frames,
    /// Asks what has been found in a process's dispatches since it last asked. The launcher first reads this many bytes
    /// of the process's frames and checks them. It answers with JSON, and closes the connection.
    Question { process: u64, sent_bytes: u64 },
}

const QUESTION: u64 = 1;

pub fn listen(folder: &Path) -> io::Result<UnixListener> {
    in_folder(folder, UnixListener::bind)
}

impl Greeting {
    pub fn send(self, folder: &Path) -> io::Result<UnixStream> {
        let words = match self {
            Self::Frames => [0; 3],
            Self::Question { process, sent_bytes } => [QUESTION, process, sent_bytes],
        };
        let mut stream = in_folder(folder, UnixStream::connect)?;
        stream.write_all(words.map(u64::to_le_bytes).as_flattened())?;
        Ok(stream)
    }

    pub fn receive(mut stream: &UnixStream) -> io::Result<Self> {
        let mut words = [[0; 8]; 3];
        stream.read_exact(words.as_flattened_mut())?;
        Ok(match words.map(u64::from_le_bytes) {
            [QUESTION, process, sent_bytes] => Self::Question { process, sent_bytes },
            _ => Self::Frames,
        })
    }
}

/// A socket's path may have only 107 bytes, so it goes through a descriptor of its folder.
fn in_folder<T>(folder: &Path, open: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/socket", folder.as_raw_fd()))
}
