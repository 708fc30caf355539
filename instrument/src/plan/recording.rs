//! What is recorded of a kernel, and by which probes.

use consan_trace::table::{Context, PointId, Run, RunId, SiteKind};
use rustc_hash::FxHashMap;

use super::capture::Capture;
use crate::flow::{BlockId, NodeId, Pending};

#[derive(Default)]
pub struct Recording {
    point_ids: FxHashMap<NodeId, PointId>,
    /// In address order. Empty if nothing can touch the checked memory.
    pub sites: Vec<PlannedSite>,
    pub runs: Vec<Run>,
    /// One for each run but the contexts' copies, in the order in which they are laid out.
    pub probes: Vec<Probe>,
    /// The nodes of the table's points.
    pub points: Vec<NodeId>,
    pub contexts: Vec<Context>,
    /// Before each node.
    pub pending: Vec<Pending>,
    pub has_tickets: bool,
    /// The kernel may hang if fewer of its workgroups are resident.
    pub may_wait_for_workgroups: bool,
}

pub struct PlannedSite {
    pub node: NodeId,
    pub kind: SiteKind,
    pub is_understood: bool,
}

pub struct Probe {
    pub run: RunId,
    pub block: BlockId,
    pub placement: Placement,
    pub capture: Capture,
    /// Only accesses, uses of values and the check `barriers` need EXEC.
    pub records_exec: bool,
    pub tickets: Tickets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Before(NodeId),
    /// After the block's last instruction, which is an ordinary one.
    AtEnd,
    /// Where the block's indirect jump or call has found no clone of its target.
    OnEscape,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tickets {
    #[default]
    None,
    /// An access that only releases needs no second ticket.
    Before,
    /// The probe is in two parts, one on each side of the instruction.
    Around,
}

impl Recording {
    pub(super) fn point(&mut self, node: NodeId) -> PointId {
        *self.point_ids.entry(node).or_insert_with(|| {
            self.points.push(node);
            PointId(self.points.len() as u32 - 1)
        })
    }
}
