//! A clone's instructions, decoded, and the ways from one to another.

use consan_isa::{Class, Descriptor, Flow, Inst, Reg, decode};

use super::{Candidate, Fault, FaultKind};
use crate::Origin;

pub type Index = usize;

/// A set of scalar registers. SCC has the one number below 128 that names no register.
pub type Scalars = u128;
const SCC_BIT: u16 = 125;

pub fn scalars(reg: Reg) -> Scalars {
    match reg {
        Reg::SCC => 1 << SCC_BIT,
        _ if reg.is_scalar() => ((1 << reg.count) - 1) << reg.index,
        _ => 0,
    }
}

pub fn first_scalar(set: Scalars) -> Reg {
    match set.trailing_zeros() as u16 {
        SCC_BIT => Reg::SCC,
        index => Reg::scalar(index, 1),
    }
}

pub struct Node {
    pub inst: Inst,
    pub offset: u32,
    pub origin: Origin,
    pub class: Class,
    pub flow: Flow,
    /// Of a direct branch or call.
    pub target: Option<Index>,
    pub reads: Scalars,
    pub writes: Scalars,
}

impl Node {
    /// The address of the original instruction that this one stands for, unless the rewriter added it.
    pub fn address(&self) -> Option<u64> {
        match self.origin {
            Origin::Copy(address)
            | Origin::Renamed(address)
            | Origin::Redirected(address)
            | Origin::Address(address) => Some(address),
            _ => None,
        }
    }

    pub fn is_program(&self) -> bool {
        self.address().is_some()
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call { .. } | Flow::IndirectCall { .. })
    }

    /// A call counts, since it comes back.
    pub fn falls_through(&self) -> bool {
        !matches!(self.flow, Flow::Branch { .. } | Flow::IndirectJump { .. } | Flow::End | Flow::Unstructured)
    }

    pub fn fault(&self, kind: FaultKind) -> Fault {
        Fault { offset: self.offset, instruction: self.inst.to_string(), kind }
    }
}

pub struct Code<'a> {
    pub descriptor: Descriptor,
    pub bytes: &'a [u8],
    /// The first is the entry, and the last does not fall through.
    pub nodes: Vec<Node>,
    /// What follows each of the program's calls.
    pub return_sites: Vec<Index>,
    pub is_branch_target: Vec<bool>,
}

impl<'a> Code<'a> {
    pub fn read(candidate: &Candidate<'a>) -> Result<Self, Fault> {
        let Candidate { descriptor, code: bytes, origins } = *candidate;
        let unreadable = |offset, kind| Fault { offset, instruction: "?".to_owned(), kind };
        let mut nodes = Vec::with_capacity(origins.len());
        let mut end = 0;
        for &(offset, origin) in origins {
            if offset != end {
                return Err(unreadable(end, FaultKind::Map));
            }
            let inst = decode(descriptor.target, descriptor.wave_size, &bytes[offset as usize..])
                .map_err(|error| unreadable(offset, FaultKind::Decode(error)))?;
            let set = |regs: &[Reg]| regs.iter().fold(0, |set, reg| set | scalars(*reg));
            let (reads, writes) = (set(&inst.reads()), set(&inst.writes()));
            nodes.push(Node {
                inst,
                offset,
                origin,
                class: inst.class(),
                flow: inst.flow(),
                target: None,
                reads,
                writes,
            });
            end += u32::from(inst.size);
        }
        if end as usize != bytes.len() || nodes.last().is_none_or(Node::falls_through) {
            return Err(unreadable(end, FaultKind::Map));
        }
        let mut is_branch_target = vec![false; nodes.len()];
        for node in &mut nodes {
            if let Some(displacement) = displacement(node.flow) {
                let offset = node.offset.wrapping_add_signed(displacement);
                let target = origins.binary_search_by_key(&offset, |(offset, _)| *offset);
                is_branch_target[*node.target.insert(target.map_err(|_| node.fault(FaultKind::Flow))?)] = true;
            }
        }
        let return_sites =
            (1..nodes.len()).filter(|&index| nodes[index - 1].is_call() && nodes[index - 1].is_program());
        Ok(Self { descriptor, bytes, return_sites: return_sites.collect(), is_branch_target, nodes })
    }

    pub fn bytes_of(&self, node: &Node) -> &[u8] {
        &self.bytes[node.offset as usize..][..node.inst.size.into()]
    }

    /// A probe's call both enters its routine and passes over it. The program's calls come back only through its
    /// indirect jumps, any of which may return to any call.
    pub fn successors(&self, index: Index) -> impl Iterator<Item = Index> + '_ {
        let node = &self.nodes[index];
        let enters_callee = node.is_program() && matches!(node.flow, Flow::Call { .. });
        let returns = node.is_program() && matches!(node.flow, Flow::IndirectJump { .. });
        let next = (node.falls_through() && !enters_callee).then_some(index + 1);
        next.into_iter().chain(node.target).chain(if returns { &self.return_sites[..] } else { &[] }.iter().copied())
    }

    /// Where control arrives from `index` by added unconditional branches alone.
    pub fn past_hops(&self, index: Index) -> Index {
        let hop = |index: &Index| {
            let node = &self.nodes[*index];
            node.target.filter(|_| !node.is_program() && matches!(node.flow, Flow::Branch { .. }))
        };
        std::iter::successors(Some(index), hop).take(self.nodes.len()).last().unwrap_or(index)
    }

    pub fn program(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_program())
    }
}

pub fn displacement(flow: Flow) -> Option<i32> {
    match flow {
        Flow::Branch { displacement }
        | Flow::ConditionalBranch { displacement, .. }
        | Flow::Call { displacement, .. } => Some(displacement),
        _ => None,
    }
}
