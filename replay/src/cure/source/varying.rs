//! Which conditions and loops depend on the thread, going by the names in them.
//!
//! A variable varies if it is computed from one that does, or is set under a condition that does. Of names that the
//! function does not declare, only the spelling is known. `reach` corrects the result by what the run did.

use super::statement::{Body, Kind, Statement};
use super::tokens::{Position, Token};

/// Parts of the names of built-ins and of common helpers whose value is the thread's own, in lower case.
const VARYING_PARTS: [&str; 16] = [
    "threadidx",
    "thread_id",
    "thread_rank",
    "workitem_id",
    "local_id",
    "global_id",
    "laneid",
    "lane_id",
    "mbcnt",
    "warp_id",
    "wave_id",
    "meta_group_rank",
    "atomic",
    "__shfl",
    "__ballot",
    "__any",
];
/// Whole names that parameters and macros have for it.
const VARYING_NAMES: [&str; 10] = ["t", "tid", "tidx", "tx", "ty", "gid", "lane", "wid", "warp", "wave"];

const ASSIGNMENTS: [&str; 11] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];

/// Sets `is_varying` throughout, and returns whether some threads may return before others.
pub fn mark(function: &mut Body) -> bool {
    let mut variables = Variables::default();
    // The second round sees what a loop's earlier pass has set.
    variables.body(function, false);
    variables.body(function, false).returns
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Uniform,
    Varying,
    /// It is the same for all, whichever thread set it.
    Shared,
}

/// The jumps that only some threads take.
#[derive(Clone, Copy, Default)]
struct Jumps {
    leaves_pass: bool,
    returns: bool,
}

#[derive(Default)]
struct Variables<'a> {
    /// Those in scope, with the latest last, each by the token that declares it.
    visible: Vec<(Token<'a>, Value)>,
    /// Where those that came to vary are declared.
    varying: Vec<Position>,
}

impl<'a> Variables<'a> {
    /// `is_divergent` says that only some threads are here.
    fn body(&mut self, body: &mut Body<'a>, is_divergent: bool) -> Jumps {
        let (outer, mut jumps) = (self.visible.len(), Jumps::default());
        for statement in &mut body.statements {
            let inner = self.statement(statement, is_divergent);
            jumps =
                Jumps { leaves_pass: jumps.leaves_pass | inner.leaves_pass, returns: jumps.returns | inner.returns };
        }
        self.visible.truncate(outer);
        jumps
    }

    fn statement(&mut self, statement: &mut Statement<'a>, is_divergent: bool) -> Jumps {
        let outer = self.visible.len();
        self.assign(&statement.head, is_divergent);
        if statement.kind == Kind::Simple {
            let has = |words: &[&str]| statement.head.first().is_some_and(|first| words.contains(&first.text));
            return Jumps {
                leaves_pass: is_divergent && has(&["break", "continue"]),
                returns: is_divergent && has(&["return"]),
            };
        }
        statement.is_varying |= statement.kind == Kind::Switch || self.varies(&statement.head);
        let mut jumps = Jumps::default();
        for body in &mut statement.bodies {
            let inner = self.body(body, is_divergent || statement.is_varying);
            jumps =
                Jumps { leaves_pass: jumps.leaves_pass | inner.leaves_pass, returns: jumps.returns | inner.returns };
        }
        if matches!(statement.kind, Kind::Loop | Kind::Switch) {
            statement.is_varying |= std::mem::take(&mut jumps.leaves_pass);
        }
        self.visible.truncate(outer);
        jumps
    }

    fn varies(&self, tokens: &[Token]) -> bool {
        // These give all threads one answer.
        if tokens.iter().any(|token| token.text.starts_with("__syncthreads_")) {
            return false;
        }
        tokens.iter().filter(|token| token.is_name()).any(|token| match self.find(token.text) {
            Some(index) => self.visible[index].1 == Value::Varying,
            None => {
                let name = token.text.to_ascii_lowercase();
                VARYING_NAMES.contains(&&*name) || VARYING_PARTS.iter().any(|part| name.contains(part))
            }
        })
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.visible.iter().rposition(|(token, _)| token.text == name)
    }

    /// Applies the declarations and assignments among the tokens.
    fn assign(&mut self, tokens: &[Token<'a>], is_divergent: bool) {
        let is_shared = tokens.iter().any(|token| ["__shared__", "__local"].contains(&token.text));
        let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
        let (mut depth, mut declaring_depth) = (0, None);
        for (at, token) in tokens.iter().enumerate() {
            depth += token.nesting();
            declaring_depth = declaring_depth.filter(|_| token.text != ";");
            if !token.is_name() {
                continue;
            }
            let (before, after) = (text(at.wrapping_sub(1)), text(at + 1));
            let follows_type = at > 0 && tokens[at - 1].is_name() && before != "return"
                || ["*", "&", ">"].contains(&before) && at > 1 && (after == "=" || is_shared);
            let continues_list = before == "," && declaring_depth == Some(depth);
            let is_set = ASSIGNMENTS.contains(&after);
            let varies = is_set && self.varies(expression(&tokens[at + 2..]));
            if (follows_type || continues_list) && ["=", ",", "[", ""].contains(&after) {
                declaring_depth = Some(depth);
                let value = match varies || self.varying.contains(&token.position) {
                    _ if is_shared => Value::Shared,
                    true => Value::Varying,
                    false => Value::Uniform,
                };
                self.visible.push((*token, value));
            } else if (varies || is_divergent && (is_set || [before, after].iter().any(|it| ["++", "--"].contains(it))))
                && let Some(index) = self.find(token.text).filter(|&index| self.visible[index].1 == Value::Uniform)
            {
                self.visible[index].1 = Value::Varying;
                self.varying.push(self.visible[index].0.position);
            }
        }
    }
}

/// Up to the comma, the semicolon or the bracket that ends it.
fn expression<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += token.nesting();
        depth < 0 || depth == 0 && [",", ";"].contains(&token.text)
    });
    &tokens[..end.unwrap_or(tokens.len())]
}

#[cfg(test)]
mod tests {
    use consan_trace::table::Excerpt;

    use super::super::{braces, tokens::tokens};
    use super::*;

    /// Whether the last statement varies.
    fn varies(code: &str) -> bool {
        let excerpt =
            Excerpt { file: "k.hip".into(), first_line: 1, lines: vec![format!("void k(int n) {{ {code} }}")] };
        let mut body = braces::function(&tokens(&excerpt, 1, false), 1).unwrap();
        mark(&mut body);
        body.statements.last().unwrap().is_varying
    }

    #[test]
    fn what_comes_from_the_thread_varies() {
        for code in [
            "const int a = 1, me = threadIdx.x, b = me / 64; if (b < n) f();",
            "for (int i = TID; i < n; i += 256) f();",
            "int x = 0; if (threadIdx.x == 0) x++; if (x) f();",
            "int x = 0; while (x < n) { x += threadIdx.x; }",
            "for (int i = 0; i < n; i++) { if (in[tid] == i) continue; f(); }",
            "while (atomicCAS(lock, 0, 1)) {}",
        ] {
            assert!(varies(code), "{code}");
        }
    }

    #[test]
    fn what_the_workgroup_shares_does_not() {
        for code in [
            "int me = threadIdx.x, t = blockIdx.x; if (t < n) f(me);",
            "for (int i = threadIdx.x; i < n; i++) f(); for (int i = n; i > 0; i /= 2) { if (threadIdx.x < i) f(); }",
            "__shared__ bool last; if (threadIdx.x == 0) last = atomicAdd(c, 1) == n; if (last) f();",
            "while (__syncthreads_or(in[threadIdx.x])) f();",
            "for (int i = 0; i < n; i++) { for (int j = tid; j < n; j++) if (j == 3) break; }",
        ] {
            assert!(!varies(code), "{code}");
        }
    }
}
