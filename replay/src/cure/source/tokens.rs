//! Splits C-like or Python source into tokens.

use consan_trace::table::Excerpt;

/// A line and a column, from one, as in debug information.
pub type Position = (u32, u32);

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    pub position: Position,
    /// Whether a line can be put right before or right after it.
    pub starts_line: bool,
    pub ends_line: bool,
}

impl Token<'_> {
    pub fn is_name(&self) -> bool {
        self.text.starts_with(|c: char| c.is_alphabetic() || c == '_')
    }

    /// How it changes the depth of brackets.
    pub fn nesting(&self) -> i32 {
        i32::from(["(", "[", "{"].contains(&self.text)) - i32::from([")", "]", "}"].contains(&self.text))
    }
}

/// Stands for a whole `#pragma` line, which belongs to the statement after it. Other directives are left out.
pub const PRAGMA: &str = "#pragma";

const OPERATORS: [&str; 20] = [
    "<<=", ">>=", "==", "!=", "<=", ">=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "++", "--", "->", "::", "&&",
    "||",
];

/// From `first_line` to the end of the excerpt.
pub fn tokens(excerpt: &Excerpt, first_line: u32, is_python: bool) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = Vec::new();
    // What ends the comment or the long string that is open.
    let mut closer: Option<&str> = None;
    let mut is_in_directive = false;
    for (number, line) in
        (excerpt.first_line..=u32::MAX).zip(&excerpt.lines).filter(|&(number, _)| number >= first_line)
    {
        let mut rest = line.trim_start();
        if !is_python && (is_in_directive || closer.is_none() && rest.starts_with('#')) {
            if !is_in_directive && rest[1..].trim_start().starts_with("pragma") {
                tokens.push(Token { text: PRAGMA, position: (number, 1), starts_line: true, ends_line: true });
            }
            is_in_directive = rest.trim_end().ends_with('\\');
            continue;
        }
        let (first, starts_outside) = (tokens.len(), closer.is_none());
        while !rest.is_empty() {
            let length = if let Some(end) = closer {
                let Some(at) = rest.find(end) else { break };
                closer = None;
                at + end.len()
            } else if rest.starts_with(if is_python { "#" } else { "//" }) {
                break;
            } else if let Some((opener, end)) = long_opener(rest, is_python) {
                closer = Some(end);
                opener.len()
            } else {
                let position = (number, (line.len() - rest.len() + 1) as u32);
                let (text, starts_line) = (&rest[..token_length(rest)], starts_outside && tokens.len() == first);
                tokens.push(Token { text, position, starts_line, ends_line: false });
                text.len()
            };
            rest = rest[length..].trim_start();
        }
        if let Some(last) = tokens[first..].last_mut() {
            last.ends_line = closer.is_none();
        }
    }
    tokens
}

/// How a comment or a string that may span lines begins here, and how it ends.
fn long_opener(text: &str, is_python: bool) -> Option<(&'static str, &'static str)> {
    let pairs: &[_] =
        if is_python { &[("\"\"\"", "\"\"\""), ("'''", "'''")] } else { &[("/*", "*/"), ("R\"(", ")\"")] };
    pairs.iter().copied().find(|(opener, _)| text.starts_with(opener))
}

fn token_length(text: &str) -> usize {
    let first = text.chars().next().unwrap_or_default();
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '\'' && first.is_ascii_digit();
    if is_in_word(first) {
        return text.find(|c| !is_in_word(c)).unwrap_or(text.len());
    }
    if first == '"' || first == '\'' {
        let mut is_escaped = false;
        let mut closes = |c: char| {
            let closes = c == first && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            closes
        };
        return text[1..].find(&mut closes).map_or(text.len(), |at| at + 2);
    }
    OPERATORS.iter().find(|operator| text.starts_with(**operator)).map_or(first.len_utf8(), |operator| operator.len())
}
