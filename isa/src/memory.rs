//! One description for every instruction that reads or writes memory.

use crate::layout::Field;
use crate::op::property;
use crate::{AtomicOp, Cache, Format, Half, Inst, MemoryKind, Op, Operand, Reg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub kind: MemoryKind,
    pub address: Address,
    /// For each lane and each address. A scalar load has up to 64.
    pub bytes: u8,
    /// A load of one or two bytes extends the sign.
    pub is_signed: bool,
    /// A d16 load writes only this half of its result. A store takes its bytes from the start of this half.
    pub half: Option<Half>,
    /// Where a load or a returning atomic puts its value: that of the first address, then that of the second.
    pub result: Option<Reg>,
    /// What is stored, or an atomic's operand; for compare-and-swap, the new value.
    pub data: Option<Reg>,
    /// What is stored at the second address; for compare-and-swap, the expected value; for `ds_mskor`, the bits to set.
    pub data2: Option<Reg>,
    pub cache: Cache,
}

/// All offsets are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Lds {
        base: Reg,
        offset: u32,
    },
    LdsPair {
        base: Reg,
        offsets: [u32; 2],
    },
    /// `M0[15:0] + offset + 4 * lane`.
    LdsByLane {
        offset: u32,
    },
    Flat {
        pointer: Reg,
        offset: i32,
    },
    /// With a scalar `base`, `lane` is one VGPR of unsigned offsets; without, it is a 64-bit pointer.
    Global {
        base: Option<Reg>,
        lane: Reg,
        offset: i32,
    },
    /// `base + offset + 4 * lane`.
    GlobalByLane {
        base: Reg,
        offset: i32,
    },
    /// The sum of the parts, in the lane's private memory.
    Scratch {
        base: Option<Reg>,
        lane: Option<Reg>,
        offset: i32,
    },
    Buffer {
        resource: Reg,
        scalar_offset: Operand,
        index: Option<Reg>,
        lane_offset: Option<Reg>,
        offset: u32,
    },
    /// `base + index + offset`, once for the wave.
    Scalar {
        base: Reg,
        index: Option<Reg>,
        offset: i32,
    },
    ScalarBuffer {
        resource: Reg,
        index: Option<Reg>,
        offset: i32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Lds,
    Flat,
    Global,
    Scratch,
    Buffer,
    Scalar,
}

impl Address {
    pub fn space(&self) -> Space {
        match self {
            Self::Lds { .. } | Self::LdsPair { .. } | Self::LdsByLane { .. } => Space::Lds,
            Self::Flat { .. } => Space::Flat,
            Self::Global { .. } | Self::GlobalByLane { .. } => Space::Global,
            Self::Scratch { .. } => Space::Scratch,
            Self::Buffer { .. } => Space::Buffer,
            Self::Scalar { .. } | Self::ScalarBuffer { .. } => Space::Scalar,
        }
    }
}

/// An instruction's operands, by their role.
struct Parts {
    result: Option<Reg>,
    address: Option<Reg>,
    base: Option<Reg>,
    scalar_offset: Operand,
    data: [Option<Reg>; 2],
}

impl Inst {
    /// `None` for what touches no memory: permutes, swizzles, `ds_gws_*`, cache control and prefetches too.
    /// The global data share is not described either.
    pub fn memory(&self) -> Option<Memory> {
        let access = self.op.traits().access.filter(|_| !self.modifiers.gds)?;
        let parts = self.parts();
        let result = parts.result.or_else(|| self.returned_in_data());
        let [mut data, mut data2] = parts.data;
        let mut kind = access.kind;
        match &mut kind {
            MemoryKind::Atomic(atomic) => {
                atomic.returns = result.is_some();
                let words = access.bytes / 4;
                if self.format != Format::Ds && atomic.op == AtomicOp::CompareSwap {
                    (data, data2) = (Some(data?.part(0, words)), Some(data?.part(words, words)));
                } else if self.op.has(property::COMPARES_FIRST) {
                    (data, data2) = (data2, data);
                }
            }
            MemoryKind::Load if result.is_none() && self.format != Format::Smem => {
                // Twelve bytes still take sixteen.
                let stride = access.bytes.max(4).next_power_of_two();
                kind = MemoryKind::LoadToLds { lds_offset: self.modifiers.offset, stride };
            }
            _ => {}
        }
        // A global transposing load fills half as many registers in wave64.
        let bytes = match kind {
            MemoryKind::TransposingLoad { .. } => 4 * result?.count,
            _ => access.bytes,
        };
        Some(Memory {
            kind,
            address: self.address(&parts, access.bytes)?,
            bytes,
            is_signed: access.is_signed,
            half: access.half,
            result,
            data,
            data2,
            cache: self.modifiers.cache,
        })
    }

    fn parts(&self) -> Parts {
        let mut parts = Parts { result: None, address: None, base: None, scalar_offset: Operand::Off, data: [None; 2] };
        for (slot, operand) in self.slots() {
            match slot.field {
                Field::Dst => parts.result = operand.reg(),
                Field::Address => parts.address = operand.reg(),
                Field::Base => parts.base = operand.reg(),
                Field::Data0 => parts.data[0] = operand.reg(),
                Field::Data1 => parts.data[1] = operand.reg(),
                Field::ScalarOffset => parts.scalar_offset = operand,
                _ => {}
            }
        }
        parts
    }

    fn address(&self, parts: &Parts, bytes: u8) -> Option<Address> {
        let Parts { address, base, scalar_offset, .. } = *parts;
        let offset = self.modifiers.offset;
        Some(match (self.format, address) {
            // It also reads LDS, which must not go unnoticed where only LDS is checked.
            _ if self.op == Op::BufferStoreLdsDword => Address::LdsByLane { offset: offset as u32 },
            (Format::Ds, None) => Address::LdsByLane { offset: offset as u32 },
            (Format::Ds, Some(base)) => match self.op.traits().pair_stride() {
                None => Address::Lds { base, offset: offset as u32 },
                Some(stride) => {
                    let scale = |count: i32| count as u32 * u32::from(stride) * u32::from(bytes);
                    Address::LdsPair { base, offsets: [scale(offset & 0xff), scale(offset >> 8)] }
                }
            },
            (Format::Flat, _) => Address::Flat { pointer: address?, offset },
            (Format::Global, Some(lane)) => Address::Global { base, lane, offset },
            (Format::Global, None) => Address::GlobalByLane { base: base?, offset },
            (Format::Scratch, lane) => Address::Scratch { base, lane, offset },
            (Format::Smem, _) if base?.count == 4 => {
                Address::ScalarBuffer { resource: base?, index: scalar_offset.reg(), offset }
            }
            (Format::Smem, _) => Address::Scalar { base: base?, index: scalar_offset.reg(), offset },
            _ => Address::Buffer {
                resource: base?,
                scalar_offset,
                index: address.filter(|_| self.modifiers.idxen).map(|reg| reg.word(0)),
                lane_offset: address.filter(|_| self.modifiers.offen).map(|reg| reg.word(reg.count - 1)),
                offset: offset as u32,
            },
        })
    }
}
