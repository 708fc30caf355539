//! Takes the recorders' connections, each on a thread of its own.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Weak};
use std::thread::{self, Scope};
use std::time::Duration;

use consan_trace::Frame;
use consan_trace::connection::{self, Greeting};
use tempfile::TempDir;

use super::session::{Peer, Session};
use crate::error::Error;
use crate::launch::{self, wait_for_input};
use crate::report::Report;

const READ_BYTES: usize = 64 << 10;
/// A trickle of small frames is left to gather for this long, since waking a reader costs the program more than a write.
const GATHERING: Duration = Duration::from_millis(1);

/// Turns what one process has found into the answer to its question.
pub type Answer<'a> = &'a (dyn Fn(Report) -> String + Sync);

/// Listens in `folder` while `run` runs the program, and returns once all that the program sent has been taken.
pub fn serve<T>(
    session: &Session,
    folder: TempDir,
    answer: Answer,
    run: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let failed = || Error::file("create a socket in", folder.path());
    let listener = connection::listen(folder.path()).map_err(failed())?;
    listener.set_nonblocking(true).map_err(failed())?;
    let (has_ended, is_running) = io::pipe().map_err(failed())?;
    thread::scope(|scope| {
        let accept = move || {
            let mut open = Vec::new();
            let accepted = loop {
                let [_, is_over] = wait_for_input([listener.as_fd(), has_ended.as_fd()]);
                let accepted = accept_waiting(&listener, &mut open, scope, session, answer);
                if is_over || accepted.is_err() {
                    break accepted;
                }
            };
            if let Err(error) = accepted {
                session.fail(format_args!("cannot take a recorder's connection: {error}"));
            }
            // A daemon may still hold its end. What it has sent so far can be read all the same.
            open.iter().filter_map(Weak::upgrade).for_each(|stream| _ = stream.shutdown(Shutdown::Read));
        };
        thread::Builder::new().name("consan-accept".into()).spawn_scoped(scope, accept).map_err(failed())?;
        let result = run();
        drop(is_running);
        result
    })
}

fn accept_waiting<'scope>(
    listener: &UnixListener,
    open: &mut Vec<Weak<UnixStream>>,
    scope: &'scope Scope<'scope, '_>,
    session: &'scope Session,
    answer: Answer<'scope>,
) -> io::Result<()> {
    open.retain(|stream| stream.strong_count() > 0);
    loop {
        let stream = match listener.accept() {
            Ok((stream, _)) => Arc::new(stream),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            Err(error) => return Err(error),
        };
        open.push(Arc::downgrade(&stream));
        let peer = launch::peer(stream.as_fd()).map(|pid| session.peer(pid)).unwrap_or_default();
        thread::Builder::new().name("consan-receive".into()).spawn_scoped(scope, move || {
            match Greeting::receive(&stream) {
                Ok(Greeting::Frames) => receive(&stream, peer, session),
                Ok(Greeting::Question { process, sent_bytes }) => {
                    let text = answer(session.findings_since_last_asked(peer, process, sent_bytes));
                    // The process may have been killed meanwhile, as it may before its greeting.
                    let _ = (&*stream).write_all(text.as_bytes());
                }
                Err(_) => {}
            }
        })?;
    }
}

fn receive(stream: &UnixStream, peer: Peer, session: &Session) {
    let (mut reader, residence) = (BufReader::with_capacity(READ_BYTES, stream), session.residence());
    let (mut frames, mut bytes, mut process) = (Vec::new(), 0, None);
    loop {
        let frame = Frame::read(&mut reader, &residence).unwrap_or_else(|error| {
            session.fail(format_args!("cannot read a recorder's frames: {error}"));
            None
        });
        let is_last = frame.is_none();
        if let Some(frame) = frame {
            (bytes, process) = (bytes + frame.bytes().len(), Some(frame.process()));
            frames.push(frame);
        }
        if is_last || reader.buffer().is_empty() || bytes >= READ_BYTES {
            let goes_on = session.accept(peer, frames.drain(..));
            if is_last || !goes_on {
                return process.map_or((), |process| session.close(process));
            }
            if std::mem::take(&mut bytes) < READ_BYTES / 4 {
                thread::sleep(GATHERING);
            }
        }
    }
}
