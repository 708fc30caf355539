//! One thread's way into the trace, and to the command if that fails.

use std::fmt::Display;
use std::mem;

use consan_trace::{Note, PackError, Writer};

use crate::status::StatusFile;
use crate::support::catch_panic;

#[derive(Clone)]
pub struct Output {
    writer: Writer,
    pub status: StatusFile,
    has_noted_loss: bool,
}

impl Output {
    pub fn new(writer: Writer, status: StatusFile) -> Self {
        Self { writer, status, has_noted_loss: false }
    }

    /// Reports any failure, and does nothing once the recording has stopped. Chunks keep flowing whatever happens
    /// here, so the program still ends.
    pub fn attempt<T>(&mut self, write: impl FnOnce(&mut Writer) -> Result<T, PackError>) -> Option<T> {
        if self.writer.has_stopped() {
            return None;
        }
        match catch_panic(|| write(&mut self.writer)) {
            Ok(Ok(result)) => return Some(result),
            Ok(Err(error @ PackError::Garbled(_))) => self.note_loss(&error),
            Ok(Err(error)) => self.status.fail(&error),
            Err(panic) => self.status.fail(&panic),
        }
        None
    }

    pub fn note_loss(&mut self, reason: &dyn Display) {
        if !mem::replace(&mut self.has_noted_loss, true) {
            log::warn!("{reason}");
            self.attempt(|writer| Ok(writer.note(&Note::EventsLost { reason: reason.to_string() })?));
        }
    }

    pub fn flush(&mut self) {
        self.attempt(|writer| Ok(writer.flush()?));
    }
}
