//! What atomics compute.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use consan_isa::{Atomic, AtomicOp, AtomicType};

use crate::valu::float::ieee::{max_number, min_number};
use crate::valu::float::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};

/// An atomic with its operands, which like its results are zero-extended.
#[derive(Clone, Copy)]
pub struct Update {
    pub atomic: Atomic,
    /// Four or eight.
    pub bytes: usize,
    pub data: u64,
    pub data2: u64,
}

impl Update {
    /// Gives the old value.
    ///
    /// # Safety
    ///
    /// The address is valid, and aligned to the atomic's size.
    #[inline(always)]
    pub unsafe fn apply_atomically(&self, address: *mut u8) -> u64 {
        // SAFETY: as the caller promises.
        unsafe {
            if self.bytes == 8 {
                AtomicU64::from_ptr(address.cast()).update(SeqCst, SeqCst, |old| self.apply(old))
            } else {
                AtomicU32::from_ptr(address.cast()).update(SeqCst, SeqCst, |old| self.apply(old.into()) as u32).into()
            }
        }
    }

    /// The value that replaces `old`.
    #[inline(always)]
    pub fn apply(&self, old: u64) -> u64 {
        let Self { data, data2, .. } = *self;
        let spare_bits = 64 - 8 * self.bytes as u32;
        let signed = |value: u64| (value << spare_bits) as i64;
        let new = match (self.atomic.op, self.atomic.ty) {
            (AtomicOp::Swap, _) => data,
            (_, AtomicType::Float) => self.apply_to_float(old),
            (_, AtomicType::PackedF16) => add_halves(old, data, f16_to_f32, f32_to_f16),
            (_, AtomicType::PackedBf16) => add_halves(old, data, bf16_to_f32, f32_to_bf16),
            (AtomicOp::Add, _) => old.wrapping_add(data),
            (AtomicOp::Sub, _) => old.wrapping_sub(data),
            (AtomicOp::ReverseSub, _) => data.wrapping_sub(old),
            (AtomicOp::SubClamp, _) => old.saturating_sub(data),
            (AtomicOp::CondSub, _) => old.checked_sub(data).unwrap_or(old),
            (AtomicOp::Wrap, _) => old.checked_sub(data).unwrap_or(old.wrapping_add(data2)),
            (AtomicOp::Min, AtomicType::Signed) => std::cmp::min_by_key(old, data, |value| signed(*value)),
            (AtomicOp::Max, AtomicType::Signed) => std::cmp::max_by_key(old, data, |value| signed(*value)),
            (AtomicOp::Min, _) => old.min(data),
            (AtomicOp::Max, _) => old.max(data),
            (AtomicOp::And, _) => old & data,
            (AtomicOp::Or, _) => old | data,
            (AtomicOp::Xor, _) => old ^ data,
            (AtomicOp::MaskOr, _) => old & !data | data2,
            (AtomicOp::CompareSwap, _) if old == data2 => data,
            (AtomicOp::CompareSwap, _) => old,
            (AtomicOp::Inc, _) if old >= data => 0,
            (AtomicOp::Inc, _) => old + 1,
            (AtomicOp::Dec, _) => old.wrapping_sub(1).min(data),
        };
        new << spare_bits >> spare_bits
    }

    /// A sum of two `f32`s rounds the same through `f64`.
    #[inline(never)]
    fn apply_to_float(&self, old: u64) -> u64 {
        let is_wide = self.bytes == 8;
        let widen = |bits: u64| if is_wide { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() };
        let (a, b) = (widen(old), widen(self.data));
        let new = match self.atomic.op {
            AtomicOp::CompareSwap if a == widen(self.data2) => return self.data,
            AtomicOp::CompareSwap => return old,
            AtomicOp::Min => min_number(a, b),
            AtomicOp::Max => max_number(a, b),
            _ => a + b,
        };
        if is_wide { new.to_bits() } else { (new as f32).to_bits().into() }
    }
}

/// Inlined copies could order the operands differently, and so pass on different NaNs.
#[inline(never)]
fn add_halves(a: u64, b: u64, widen: fn(u16) -> f32, narrow: fn(f32) -> u16) -> u64 {
    let sum = |shift: u32| u64::from(narrow(widen((a >> shift) as u16) + widen((b >> shift) as u16))) << shift;
    sum(0) | sum(16)
}
