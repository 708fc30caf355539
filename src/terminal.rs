//! What consan itself says on the terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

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

/// One line on stderr, in one write so that ranks do not interleave. A closed stderr must not change the status.
pub fn say(message: impl Display) {
    let line = format!("consan: {}\n", printable(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }
}
