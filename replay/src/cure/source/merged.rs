//! Guesses the statements of an access that has no line, as when the compiler has merged two into `ds_write2`.

use super::statement::{Body, Kind, Statement};
use super::tokens::{Position, Token};

pub struct Clues<'a> {
    pub writes: bool,
    /// The arrays that it may touch. If there are none, any will do.
    pub arrays: &'a [&'a str],
    /// Where other accesses of the same direction are, in the same function.
    pub taken: &'a [Position],
    /// What it is likely to follow in the source, the likeliest first.
    pub follows: &'a [Position],
}

/// Where the first and the last statement begin, of neighbours that index such an array and have no access of their own.
pub fn statements(function: &Body, clues: &Clues) -> Option<[Position; 2]> {
    let mut rows = Vec::new();
    add_rows(function, clues, &mut rows);
    let after = |&start: &Position| rows.iter().find(|[first, _]| *first > start);
    clues.follows.iter().find_map(after).or(rows.first()).copied()
}

fn add_rows(body: &Body, clues: &Clues, rows: &mut Vec<[Position; 2]>) {
    let mut is_open = false;
    for statement in &body.statements {
        let position = statement.first.position;
        let is_taken = clues.taken.iter().any(|&taken| statement.holds(taken));
        if statement.kind == Kind::Simple && !is_taken && indexes(statement, clues.writes, clues.arrays) {
            match rows.last_mut().filter(|_| is_open) {
                Some([_, last]) => *last = position,
                None => rows.push([position; 2]),
            }
            is_open = true;
        } else {
            let is_barrier = statement.head.iter().any(|token| token.text.contains("sync"));
            is_open &= statement.bodies.is_empty() && !is_barrier && !indexes(statement, !clues.writes, clues.arrays);
            statement.bodies.iter().for_each(|body| add_rows(body, clues, rows));
        }
    }
}

fn indexes(statement: &Statement, writes: bool, arrays: &[&str]) -> bool {
    let tokens = &statement.head;
    let is_array = |pair: &[Token]| pair[1].text == "[" && (arrays.is_empty() || arrays.contains(&pair[0].text));
    let assignment = tokens
        .iter()
        .map(|token| token.text)
        .find(|text| text.ends_with('=') && !["==", "!=", "<=", ">="].contains(text));
    let is_declaration = tokens.iter().any(|token| token.text == "__shared__");
    tokens.windows(2).enumerate().filter(|(_, pair)| is_array(pair) && !is_declaration).any(|(at, _)| {
        let is_target = at == 0 && assignment.is_some();
        if writes { is_target } else { !is_target || assignment != Some("=") }
    })
}

/// The names that the function declares `__shared__`.
pub fn shared_names<'a>(body: &Body<'a>) -> Vec<&'a str> {
    let own = |statement: &Statement<'a>| {
        let is_shared = statement.head.iter().any(|token| token.text == "__shared__");
        let names = statement.head.windows(2).filter(|pair| is_shared && pair[0].is_name() && pair[1].text == "[");
        Vec::from_iter(names.map(|pair| pair[0].text).chain(statement.bodies.iter().flat_map(shared_names)))
    };
    body.statements.iter().flat_map(own).collect()
}
