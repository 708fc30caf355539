//! Outlines a function in HIP, CUDA or OpenCL.

use super::statement::{Body, Kind, MAX_DEPTH, Statement};
use super::tokens::{PRAGMA, Token};

/// The tokens begin on the line where the function is declared, and `line` is one of its own. Braces that close before
/// that line are initialisers.
pub fn function<'a>(tokens: &[Token<'a>], line: u32) -> Option<Body<'a>> {
    let mut parser = Parser { tokens, at: 0 };
    loop {
        parser.at += tokens[parser.at..].iter().position(|token| token.text == "{")?;
        let body = parser.body(0);
        if tokens[parser.at - 1].position.0 >= line {
            return Some(body);
        }
    }
}

struct Parser<'t, 'a> {
    tokens: &'t [Token<'a>],
    at: usize,
}

impl<'t, 'a> Parser<'t, 'a> {
    /// Empty at the end.
    fn peek(&self) -> &'a str {
        self.tokens.get(self.at).map_or("", |token| token.text)
    }

    fn take(&mut self, text: &str) -> bool {
        let is_next = self.peek() == text;
        self.at += usize::from(is_next);
        is_next
    }

    /// One token, or all up to the bracket that closes it.
    fn group(&mut self) -> &'t [Token<'a>] {
        let (start, mut depth) = (self.at, 0);
        while let Some(token) = self.tokens.get(self.at) {
            (self.at, depth) = (self.at + 1, depth + token.nesting());
            if depth <= 0 {
                break;
            }
        }
        &self.tokens[start..self.at]
    }

    fn body(&mut self, depth: usize) -> Body<'a> {
        // An attribute, such as `[[likely]]`.
        if self.peek() == "[" {
            self.group();
        }
        let is_delimited = self.take("{");
        let mut statements = Vec::new();
        while !["}", ""].contains(&self.peek()) && (is_delimited || statements.is_empty()) {
            statements.push(self.statement(depth + 1));
        }
        if is_delimited {
            self.take("}");
        }
        Body { statements, is_delimited }
    }

    /// It takes at least one token.
    fn statement(&mut self, depth: usize) -> Statement<'a> {
        let start = self.at;
        // Pragmas, labels and macros such as `UNROLL` may come before a keyword.
        let (kind, head, bodies) = loop {
            let before = &self.tokens[start..self.at];
            let is_bare = before.iter().all(|token| token.text == PRAGMA);
            match self.peek() {
                "}" | "" => break (Kind::Simple, before, Vec::new()),
                _ if depth > MAX_DEPTH && self.peek() != ";" => _ = self.group(),
                ";" => {
                    self.at += 1;
                    break (Kind::Simple, before, Vec::new());
                }
                "{" if is_bare || before.last().is_some_and(|token| token.text == ":") => {
                    break (Kind::Block, &[][..], vec![self.body(depth)]);
                }
                "{" if is_macro_call(before) => break (Kind::Loop, before, vec![self.body(depth)]),
                "if" => {
                    self.at += 1;
                    self.take("constexpr");
                    let (head, mut bodies) = (self.group(), vec![self.body(depth)]);
                    if self.take("else") {
                        bodies.push(self.body(depth));
                    }
                    break (Kind::Branch, head, bodies);
                }
                keyword @ ("for" | "while" | "switch") => {
                    self.at += 1;
                    let kind = if keyword == "switch" { Kind::Switch } else { Kind::Loop };
                    break (kind, self.group(), vec![self.body(depth)]);
                }
                "do" => {
                    self.at += 1;
                    let body = self.body(depth);
                    let head = if self.take("while") { self.group() } else { &[] };
                    self.take(";");
                    break (Kind::Loop, head, vec![body]);
                }
                _ => _ = self.group(),
            }
        };
        Statement::new(kind, &self.tokens[start..self.at], head, bodies)
    }
}

/// As `FOR_EACH(i, n)` is, before a brace.
fn is_macro_call(tokens: &[Token]) -> bool {
    matches!(tokens, [name, open, .., close] if name.is_name() && open.text == "(" && close.text == ")")
        && !tokens.iter().any(|token| token.text == "=")
}

#[cfg(test)]
mod tests {
    use consan_trace::table::Excerpt;

    use super::super::tokens::tokens;
    use super::*;

    /// Each statement as its kind's initial, its lines, and its bodies.
    fn shape(body: &Body) -> String {
        let show = |it: &Statement| {
            let bodies = String::from_iter(it.bodies.iter().map(shape));
            format!("{}{}-{}{bodies}", &format!("{:?}", it.kind)[..1], it.first.position.0, it.last.position.0)
        };
        let statements = Vec::from_iter(body.statements.iter().map(show)).join(" ");
        if body.is_delimited { format!("{{{statements}}}") } else { format!("({statements})") }
    }

    fn outline(text: &str) -> Option<String> {
        let excerpt = Excerpt { file: "k.hip".into(), first_line: 1, lines: text.lines().map(String::from).collect() };
        function(&tokens(&excerpt, 1, false), 2).as_ref().map(shape)
    }

    #[test]
    fn statements_are_found_among_comments_strings_and_macros() {
        let text = r#"void k(int n = {}) {
            int a[2] = {1'0, '}'}; /* { if
            */ f([&] { g("\"}"); });
            #define X \
              }
            #pragma unroll
            for (;;) if (a) b;
                     else if constexpr (c) [[likely]] { d; }
            do { e; } while (f);  // }
            UNROLL while (g) {}
            EACH(i) { h; }
            { i; }
        } void other() { j; }"#;
        let expected = "{S2-2 S3-3 L6-8(B7-8(S7-7)(B8-8{S8-8})) L9-9{S9-9} L10-10{} L11-11{S11-11} B12-12{S12-12}}";
        assert_eq!(outline(text).unwrap(), expected);
    }

    #[test]
    fn any_text_is_read_to_its_end() {
        const WORDS: [&str; 18] =
            ["{", "}", "(", ")", "[", ";", "if", "else", "do", "while", "x", "\n", "/*", "*/", "\"", "\\", "#", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        let outlined =
            (0..2000).filter_map(|_| outline(&Vec::from_iter((0..30).map(|_| WORDS[random.usize(..18)])).join(" ")));
        assert!(outlined.count() > 100);
        assert!(outline(&format!("{{\n{}", "if (a) {".repeat(5000))).is_some());
    }
}
