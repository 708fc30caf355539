//! Finds the functions whose addresses the loader stores, or some code takes for another purpose than a call.
//!
//! One that is missed makes a run that calls it incomplete, and one too many only makes a clone larger.

use std::collections::BTreeSet;

use consan_isa::{Flow, Inst, Op, Reg, Target, decode};

use super::file::ElfFile;
use super::symbols::{self, Function, Kernel, Span};

/// How many instructions an address is followed for, from its `s_getpc_b64` to its first use.
const MAX_DISTANCE: usize = 256;

pub(super) fn functions(file: &ElfFile, target: Target, kernels: &[Kernel], functions: &[Span]) -> Vec<u64> {
    let mut callable: BTreeSet<u64> = functions.iter().map(|function| function.start).collect();
    kernels.iter().for_each(|kernel| _ = callable.remove(&kernel.entry));
    if callable.is_empty() {
        return Vec::new();
    }
    let mut taken = BTreeSet::from_iter(symbols::relocated_pointers(file));
    for function in functions.iter().map(Span::function) {
        let mut code = instructions(file, target, function);
        while let Some((end, getpc)) = code.find(|(_, inst)| inst.op == Op::SGetpcB64) {
            taken.extend(address_taken(&getpc, end, code.clone().take(MAX_DISTANCE).map(|(_, inst)| inst)));
        }
    }
    taken.intersection(&callable).copied().collect()
}

/// Each with the address of its end, up to the first that does not decode.
fn instructions(file: &ElfFile, target: Target, function: Function) -> impl Iterator<Item = (u64, Inst)> + Clone {
    let mut address = function.start;
    let code = file.code_at(address).unwrap_or_default();
    let mut code = code.get(..function.size as usize).unwrap_or(code);
    std::iter::from_fn(move || {
        // Whatever decodes in another wave size does so in this one too.
        let inst = decode(target, target.default_wave_size(), code).ok()?;
        code.split_off(..inst.size.into())?;
        address += u64::from(inst.size);
        Some((address, inst))
    })
}

/// The address that compiled code builds on this program counter, unless it is first called or spilled.
fn address_taken(getpc: &Inst, counter: u64, following: impl Iterator<Item = Inst>) -> Option<u64> {
    let low: Reg = getpc.results().first()?.reg()?.word(0);
    let mut uses = following.filter(|inst| inst.reads().overlaps(low));
    let sum = uses.next().filter(|inst| inst.op == Op::SAddU32)?;
    let distance = sum.sources().get(1)?.bits32()? as i32;
    let first_use = uses.next()?;
    let is_value = first_use.flow() == Flow::Next && first_use.op != Op::VWritelaneB32;
    is_value.then(|| counter.wrapping_add_signed(distance.into()))
}
