//! The outline of a function.

use super::tokens::{Position, Token};

/// Deeper nesting than this is not read.
pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Simple,
    /// Bare braces.
    Block,
    /// An `if`, whose `else` is its second body.
    Branch,
    /// Its labels are not told from its statements.
    Switch,
    Loop,
}

#[derive(Debug)]
pub struct Statement<'a> {
    pub kind: Kind,
    pub first: Token<'a>,
    pub last: Token<'a>,
    /// All of a simple statement, or else what controls the bodies.
    pub head: Vec<Token<'a>>,
    pub bodies: Vec<Body<'a>>,
    /// Whether, by the look of it, a workgroup's threads may differ in how often they run its bodies.
    pub is_varying: bool,
}

#[derive(Debug, Default)]
pub struct Body<'a> {
    pub statements: Vec<Statement<'a>>,
    /// Otherwise it is one statement, and a second needs braces.
    pub is_delimited: bool,
}

impl<'a> Statement<'a> {
    /// `tokens` are all of it, and not empty.
    pub fn new(kind: Kind, tokens: &[Token<'a>], head: &[Token<'a>], bodies: Vec<Body<'a>>) -> Self {
        Self { kind, first: tokens[0], last: tokens[tokens.len() - 1], head: head.to_vec(), bodies, is_varying: false }
    }

    /// A column of zero is unknown, and so anywhere on its line.
    pub fn holds(&self, (line, column): Position) -> bool {
        let (start, end) = (self.first.position, self.last.position);
        if column == 0 { (start.0..=end.0).contains(&line) } else { (start..=end).contains(&(line, column)) }
    }
}

impl<'a> Body<'a> {
    pub fn mentions(&self, word: &str) -> bool {
        self.statements.iter().any(|it| {
            it.head.iter().any(|token| token.text == word) || it.bodies.iter().any(|body| body.mentions(word))
        })
    }

    /// Adds where each call of a function with such a name begins.
    pub fn find_calls(&self, is_wanted: &dyn Fn(&str) -> bool, found: &mut Vec<Position>) {
        for statement in &self.statements {
            let is_call = |pair: &&[Token]| ["(", "<"].contains(&pair[1].text) && is_wanted(pair[0].text);
            found.extend(statement.head.windows(2).filter(is_call).map(|pair| pair[0].position));
            statement.bodies.iter().for_each(|body| body.find_calls(is_wanted, found));
        }
    }

    pub fn holding(&self, position: Position) -> Option<&Statement<'a>> {
        self.statements.iter().find(|statement| statement.holds(position))
    }
}
