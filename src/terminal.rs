//! What consan itself says on the terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};

use crate::error::Error;
use crate::output::{create, is_stdout, write_all};

/// Spells out the characters that would steer a terminal or reorder a line. Names, paths, labels and source text
/// come from the program under test, so all of them pass through here.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut spelled = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) {
            spelled.extend(c.escape_default());
        } else {
            spelled.push(c);
        }
    }
    Cow::Owned(spelled)
}

/// One line on stderr.
pub fn say(message: impl Display) {
    Console::Stderr.say(message);
}

/// Where the text report goes.
pub enum Console {
    Stdout,
    Stderr,
    Log(File, PathBuf),
}

impl Console {
    pub fn log(path: &Path) -> Result<Self, Error> {
        Ok(if is_stdout(path) { Self::Stdout } else { Self::Log(create(path)?, path.to_owned()) })
    }

    /// Standard output, unless one of the command's outputs goes there.
    pub fn beside<'a>(outputs: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        if outputs.into_iter().any(|path| is_stdout(path)) { Self::Stderr } else { Self::Stdout }
    }

    /// It follows the terminal, `NO_COLOR` and `CLICOLOR_FORCE`.
    pub fn has_colour(&self) -> bool {
        match self {
            Self::Stdout => AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            Self::Stderr => AutoStream::choice(&io::stderr()) != ColorChoice::Never,
            Self::Log(..) => false,
        }
    }

    /// In one write, so that ranks do not interleave.
    pub fn print(&self, text: &str) -> Result<(), Error> {
        match self {
            Self::Stdout => write_all(io::stdout(), Path::new("stdout"), text),
            Self::Stderr => write_all(io::stderr(), Path::new("stderr"), text),
            Self::Log(file, path) => write_all(file, path, text),
        }
    }

    /// One line. Whether it arrives has no bearing on the status.
    pub fn say(&self, message: impl Display) {
        let _ = self.print(&format!("consan: {}\n", printable(&message.to_string())));
    }
}

/// A line that shows how far long work has come, on a terminal only. It is erased on drop.
pub struct Progress {
    activity: &'static str,
    /// When to draw next, and whether anything has been drawn.
    state: Option<Mutex<(Instant, bool)>>,
}

impl Progress {
    const PATIENCE: Duration = Duration::from_millis(500);
    const INTERVAL: Duration = Duration::from_millis(100);
    const ERASE: &str = "\r\x1b[K";

    pub fn new(activity: &'static str) -> Self {
        let can_redraw = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        Self { activity, state: can_redraw.then(|| Mutex::new((Instant::now() + Self::PATIENCE, false))) }
    }

    pub fn is_shown(&self) -> bool {
        self.state.is_some()
    }

    pub fn show(&self, done: u64, total: u64) {
        if let Some(mut state) = self.state.as_ref().and_then(|state| state.try_lock().ok())
            && Instant::now() >= state.0
        {
            *state = (Instant::now() + Self::INTERVAL, true);
            let _ = Console::Stderr.print(&format!("{}consan: {}: {done} of {total}", Self::ERASE, self.activity));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.state.as_ref().is_some_and(|state| state.lock().is_ok_and(|state| state.1)) {
            let _ = Console::Stderr.print(Self::ERASE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }
}
