//! The replay of one workgroup, as if there were no others.

use consan_trace::{Wave, Workgroup};

use super::input::{GlobalInput, Inputs, Outcome, WorkgroupInput};
use super::lookahead::Lookahead;
use super::schedule::replay;
use crate::plan::Subject;
use crate::races::screen::{Contested, Suspicion};

struct Alone<'a> {
    input: Option<WorkgroupInput<'a>>,
    first_ticket: Option<u64>,
}

impl<'a> Inputs<'a> for Alone<'a> {
    fn count(&self) -> u32 {
        1
    }

    fn first_ticket(&self, _: u32) -> Option<u64> {
        self.first_ticket
    }

    fn begin(&mut self, _: u32) -> Option<WorkgroupInput<'a>> {
        self.input.take()
    }

    fn revisit(&mut self, _: u32, _: u8) -> Option<(u64, Wave)> {
        None
    }
}

/// Checks the LDS that is suspected, and these global bytes.
pub fn replay_alone(
    subject: Subject,
    workgroup: &Workgroup,
    suspicion: &Suspicion,
    global: &Contested,
    is_cut: bool,
) -> Outcome {
    let Lookahead { sync, first_ticket } = Lookahead::new(subject, &workgroup.waves);
    let input = WorkgroupInput { workgroup: workgroup.clone(), suspicion, sync_lds: &sync.lds, is_cut, place: None };
    let global = GlobalInput {
        contested: global,
        counted_lines: (0, u64::MAX),
        most_growth: usize::MAX,
        sync: &sync.global,
        spans_workgroups: false,
        lacks_workgroups: false,
        is_partial: is_cut,
    };
    let mut alone = Alone { input: Some(input), first_ticket: first_ticket.filter(|_| !is_cut) };
    replay(subject, &mut alone, global).expect("its growth has no bound")
}
