//! Where calls go.

use consan_trace::host::{Effect, HostCall};

use crate::journal::Journal;
use crate::stack::{Captured, Stacks};

#[derive(Clone, Copy)]
pub struct Log<'a> {
    pub journal: &'a Journal,
    pub stacks: &'a Stacks,
}

impl Log<'_> {
    pub fn write(self, name: &str, stack: Option<&Captured>, effects: Vec<Effect>) {
        if !effects.is_empty() {
            let stack = stack.and_then(|stack| self.stacks.write(stack, self.journal));
            self.journal.host_call(&HostCall { name: name.to_owned(), stack, effects });
        }
    }

    /// For what the runtime or the GPU does of its own accord.
    pub fn write_unasked(self, effect: Effect) {
        self.write("", None, vec![effect]);
    }
}
