//! The hazard rules against the compiler: silent on what it emits, and loud once one of its waits is taken out.

use consan_isa::{Descriptor, Flow, Inst, Op, Operand, Reg, Target, decode, encode};

use super::{compile, targets};
use crate::Origin;
use crate::check::code::Code;
use crate::check::{Candidate, Fault, hazards};
use crate::object::CodeObject;

/// Checks the instructions as if all of them were a probe's.
fn check(descriptor: Descriptor, insts: &[Inst]) -> Result<(), Fault> {
    let end = Inst::new(descriptor.target, descriptor.wave_size, Op::SEndpgm, &[Operand::Imm(0)]).unwrap();
    let (mut code, mut origins) = (Vec::new(), Vec::new());
    for inst in insts.iter().chain([&end]) {
        origins.push((code.len() as u32, Origin::Probe));
        encode(inst, &mut code).unwrap();
    }
    hazards::check(&Code::read(&Candidate { descriptor, code: &code, origins: &origins })?)
}

fn kernels(bytes: &[u8]) -> Vec<(String, Descriptor, Vec<Inst>)> {
    let object = CodeObject::parse(bytes).unwrap();
    let kernels = object.kernels().iter().map(|kernel| {
        let descriptor = Descriptor::parse(object.target(), &kernel.descriptor).unwrap();
        let size = object.function_at(kernel.entry).unwrap().size as usize;
        let mut code = &object.code_at(kernel.entry).unwrap()[..size];
        let insts = std::iter::from_fn(|| {
            let inst = (!code.is_empty()).then(|| decode(descriptor.target, descriptor.wave_size, code).unwrap())?;
            code = &code[inst.size.into()..];
            Some(inst)
        });
        (kernel.name.to_string(), descriptor, insts.collect())
    });
    kernels.collect()
}

fn variants() -> impl Iterator<Item = (Target, &'static str)> {
    targets().into_iter().map(|target| (target, "")).chain([(Target::Gfx1100, "-mwavefrontsize64")])
}

#[test]
fn compiled_code_has_no_hazard() {
    for (target, flags) in variants().chain([(Target::Gfx1151, ""), (Target::Gfx1151, "-mwavefrontsize64")]) {
        for (name, descriptor, insts) in kernels(&compile("checker/hazards.hip", target, flags)) {
            check(descriptor, &insts).unwrap_or_else(|fault| panic!("{name} on {target} {flags}: {fault}"));
        }
    }
}

/// The run of straight code with one wait state fewer at `index`, or without the wait that is there.
fn shortened(insts: &[Inst], index: usize) -> Vec<Inst> {
    let mut changed = insts.to_vec();
    match insts[index].immediate() {
        count @ 1.. if insts[index].op == Op::SNop => changed[index].operands_mut()[0] = Operand::Imm(count - 1),
        _ if insts[index].op == Op::SWaitcntDepctr => {
            changed[index].operands_mut()[0] = Operand::Imm(0xffff);
            return changed;
        }
        _ => drop(changed.remove(index)),
    }
    changed.into_iter().filter(|inst| inst.flow() == Flow::Next).collect()
}

#[test]
fn each_wait_of_the_compiler_is_needed() {
    for (target, flags) in variants() {
        let mut objections = 0;
        for (name, descriptor, insts) in kernels(&compile("checker/hazards.hip", target, flags)) {
            for index in (0..insts.len()).filter(|&index| matches!(insts[index].op, Op::SNop | Op::SWaitcntDepctr)) {
                let objects = check(descriptor, &shortened(&insts, index)).is_err();
                // In wave64 the compiler waits after a write to a lane mask, even if another wait precedes the read.
                assert!(objects || !flags.is_empty(), "{name} on {target}: instruction {index}");
                objections += usize::from(objects);
            }
        }
        assert!(objections > 0, "{target} {flags}");
    }
}

#[test]
fn a_clause_that_xnack_cannot_repeat_is_found() {
    let (_, descriptor, _) = kernels(&compile("checker/hazards.hip", Target::Gfx942, "")).remove(0);
    let inst = |op, operands: &[Operand]| Inst::new(descriptor.target, descriptor.wave_size, op, operands).unwrap();
    let (v, base) = (|index| Reg::vector(index, 1).into(), Reg::scalar(0, 2).into());
    let store = inst(Op::GlobalStoreDword, &[v(0), v(1), base]);
    let load = |into| inst(Op::GlobalLoadDword, &[v(into), v(0), base]);
    let nop = inst(Op::SNop, &[Operand::Imm(0)]);
    assert!(check(descriptor, &[store, load(2), load(3)]).is_ok());
    for [first, second] in [[store, load(1)], [load(2), load(0)], [load(2), store]] {
        assert!(check(descriptor, &[first, second]).is_err(), "{first}; {second}");
        assert!(check(descriptor, &[first, nop, second]).is_ok(), "{first}; {second}");
    }
}
