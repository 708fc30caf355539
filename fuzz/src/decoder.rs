//! The instruction decoder. An input is a byte that picks the target and wave size, and then code.

use consan_instrument::object::CodeObject;
use consan_isa::{Inst, Target, WaveSize, decode, encode};

use crate::code_objects;

const SEED_BYTES: usize = 64;

fn machines() -> impl Iterator<Item = (Target, WaveSize)> + Clone {
    Target::ALL.into_iter().flat_map(|target| target.facts().wave_sizes.iter().map(move |&size| (target, size)))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for bytes in code_objects() {
        let object = CodeObject::parse(&bytes).unwrap();
        let machine = machines().position(|(target, _)| target == object.target()).unwrap() as u8;
        for function in object.functions() {
            let code = &object.code_at(function.start).unwrap()[..function.size as usize];
            seeds.extend(code.chunks(SEED_BYTES).map(|code| [&[machine], code].concat()));
        }
    }
    seeds
}

pub fn run(input: &[u8]) -> bool {
    let Some((&machine, code)) = input.split_first() else { return false };
    let (target, wave_size) = machines().cycle().nth(machine.into()).unwrap();
    let starts = (0..code.len()).step_by(4).map(|start| &code[start..]);
    let decoded = starts.filter_map(|bytes| Some((decode(target, wave_size, bytes).ok()?, bytes)));
    decoded.map(|(inst, bytes)| check(&inst, bytes)).count() > 0
}

/// Whatever decodes can be described, and means the same when it is encoded again.
fn check(inst: &Inst, bytes: &[u8]) {
    assert!((4..=bytes.len()).contains(&inst.size.into()));
    let bytes = &bytes[..inst.size.into()];
    let text = inst.to_string();
    let _ = (inst.class(), inst.flow(), inst.reads(), inst.writes(), inst.memory(), inst.counters());
    let _ = (inst.wait(), inst.alu_wait(), inst.halves(), inst.indexes_registers());
    let mut encoded = Vec::new();
    if let Err(error) = encode(inst, &mut encoded) {
        panic!("{}: `{text}` ({bytes:02x?}) cannot be encoded again: {error}", inst.target.name());
    }
    let again = decode(inst.target, inst.wave_size, &encoded).map(|again| again.to_string());
    assert_eq!(again.ok(), Some(text), "{}: {bytes:02x?}", inst.target.name());
}
