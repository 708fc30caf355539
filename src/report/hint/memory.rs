//! Hints for `bounds` and `uninit`.

use super::context::Context;
use crate::report::english::{counted, grouped};
use crate::report::finding::{Allocation, Cause, Finding, Memory, Operation};

pub fn bounds(finding: &Finding, _: &Context) -> String {
    let [first, end] = finding.reach.unwrap_or(finding.overlap);
    let Some(Allocation { start, size, made_by, freed_by }) = &finding.allocation else {
        return format!(
            "the address {:#x} is in no allocation; the pointer may be null, the host's own, or long freed, or the index \
             may have overflowed",
            finding.overlap[0]
        );
    };
    let past = counted(end.saturating_sub(start.saturating_add(*size)), "byte");
    let (size, needed) = (counted(*size, "byte"), grouped(end.saturating_sub(*start)));
    let block = format!("the {size} from {}", made_by.describe());
    match (finding.memory, freed_by) {
        (Memory::Lds, _) if finding.overlap[0] > i32::MAX as u64 => {
            let before = counted((1u64 << 32).saturating_sub(finding.overlap[0]), "byte");
            format!("the index is negative: the access starts {before} before the start of LDS")
        }
        (Memory::Lds, _) if finding.allocation.as_ref().is_some_and(|it| it.size == 0) => format!(
            "the kernel was launched with no LDS, and this line needs {needed} bytes; pass the size of its \
             `extern __shared__` array, as in `kernel<<<grid, block, bytes>>>`"
        ),
        (Memory::Lds, _) => format!(
            "this line reaches {past} past the end of the launch's {size} of LDS; check the index, or give the launch \
             at least {needed} bytes: the size of dynamic LDS counts bytes, not elements"
        ),
        (Memory::Global, Some(freed_by)) if finding.cause == Cause::UseAfterFree => {
            format!("{block} were freed by {} before this launch; free them after their last use", freed_by.describe())
        }
        (Memory::Global, _) if first < *start => format!(
            "this line reaches {} before the start of {block}; guard the first threads, whose index is negative",
            counted(start - first, "byte")
        ),
        (Memory::Global, _) => format!(
            "this line reaches {past} past the end of {block}; guard the last threads, as with `if (i < n)`, or \
             allocate at least {needed} bytes"
        ),
    }
}

pub fn uninit(finding: &Finding, _: &Context) -> String {
    let accumulates = finding.accesses[0].operation == Operation::Atomic;
    let [first, end] = finding.reach.unwrap_or(finding.overlap);
    match (finding.memory, &finding.allocation) {
        (Memory::Global, Some(Allocation { start, size, made_by, .. })) => format!(
            "this line reads bytes between {} and {} of the {} from {}, which nothing has written; {}",
            first.saturating_sub(*start),
            end.saturating_sub(*start),
            counted(*size, "byte"),
            made_by.describe(),
            match first > *start && !accumulates {
                true =>
                    "check the size of the launch, copy or fill that was meant to: that of a copy or a fill counts bytes",
                false =>
                    "a new allocation holds whatever was there before, so clear it with `hipMemset` or copy into it",
            }
        ),
        _ if accumulates => "LDS starts with whatever an earlier workgroup left there; clear these bytes, and pass a \
                             barrier, before accumulating into them"
            .into(),
        _ => "no thread of this workgroup has written these bytes, and LDS starts with whatever an earlier one left \
              there; have the threads that skip their store write a neutral value, or guard the read"
            .into(),
    }
}
