//! Outlines a function in Python, as Triton's kernels are. Their control flow is the same in every thread.

use super::statement::{Body, Kind, MAX_DEPTH, Statement};
use super::tokens::Token;

/// The tokens begin at the function's `def`, or at its decorator.
pub fn function<'a>(tokens: &[Token<'a>]) -> Option<Body<'a>> {
    let start = tokens.iter().position(|token| token.text == "def")?;
    let mut rest = &tokens[start..];
    statement(&mut rest, 0).bodies.pop()
}

/// Takes a line and those that continue it. `rest` is not empty.
fn line<'t, 'a>(rest: &mut &'t [Token<'a>]) -> &'t [Token<'a>] {
    let mut depth = 0;
    let end = rest.iter().position(|token| {
        depth += token.nesting();
        depth <= 0 && token.ends_line && token.text != "\\"
    });
    let (line, after) = rest.split_at(end.map_or(rest.len(), |end| end + 1));
    *rest = after;
    line
}

/// `rest` is not empty.
fn statement<'a>(rest: &mut &[Token<'a>], depth: usize) -> Statement<'a> {
    let (all, head) = (*rest, line(rest));
    let indent = head[0].position.1;
    let mut bodies = Vec::new();
    while head[head.len() - 1].text == ":" && depth < MAX_DEPTH {
        let mut statements = Vec::new();
        while rest.first().is_some_and(|next| next.position.1 > indent) {
            statements.push(statement(rest, depth + 1));
        }
        bodies.push(Body { statements, is_delimited: true });
        if !rest.first().is_some_and(|next| next.position.1 == indent && ["elif", "else"].contains(&next.text)) {
            break;
        }
        line(rest);
    }
    let kind = match head[0].text {
        _ if bodies.is_empty() => Kind::Simple,
        "for" | "while" => Kind::Loop,
        "if" => Kind::Branch,
        _ => Kind::Block,
    };
    Statement::new(kind, &all[..all.len() - rest.len()], head, bodies)
}

#[cfg(test)]
mod tests {
    use consan_trace::table::Excerpt;

    use super::super::tokens::tokens;
    use super::*;

    #[test]
    fn statements_follow_the_indents() {
        let text = "@jit\ndef k(a,\n b):\n  '''x:\n'''\n  for i in r:  # y\n    f(1,\n2)\n    if a:\n      g\n    else:\n      h\n  j\nk";
        let excerpt = Excerpt { file: "k.py".into(), first_line: 1, lines: text.lines().map(String::from).collect() };
        let body = function(&tokens(&excerpt, 1, true)).unwrap();
        let lines = |body: &Body| {
            Vec::from_iter(body.statements.iter().map(|it| (it.kind, it.first.position.0, it.last.position.0)))
        };
        assert_eq!(lines(&body), [(Kind::Loop, 6, 12), (Kind::Simple, 13, 13)]);
        assert_eq!(lines(&body.statements[0].bodies[0]), [(Kind::Simple, 7, 8), (Kind::Branch, 9, 12)]);
    }
}
