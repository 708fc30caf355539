//! Every opcode, with each of its bits flipped in turn, against LLVM.

use std::collections::BTreeMap;

use super::objdump;
use crate::layout::{Field, Words};
use crate::tables::{Kind, Row, Table};
use crate::{Inst, Op, Target, WaveSize, codes, decode, encode};

pub(super) fn variants() -> impl Iterator<Item = (Target, WaveSize)> {
    Target::ALL.into_iter().flat_map(|target| target.facts().wave_sizes.iter().map(move |size| (target, *size)))
}

fn bytes_of(words: Words) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// The row's plainest encoding.
fn seed(table: &Table, row: &Row) -> Words {
    let layout = table.layout(row.format).unwrap();
    let mut words = std::array::from_fn(|index| layout.signature[index] | layout.filler[index]);
    words[usize::from(layout.words)] = 0x1234_5678;
    let mut set = |field, value: u32| layout.bits(field).set(&mut words, value);
    set(Field::Opcode, row.opcode.into());
    set(Field::Gds, row.op.name().starts_with("ds_gws").into());
    set(Field::HasOffset, row.shape().slot(Field::Base).is_some().into());
    for slot in row.shape().slots {
        set(
            slot.field,
            if matches!(slot.kind, Kind::Immediate | Kind::Scalar | Kind::ScalarSource) {
                0
            } else {
                codes::FIRST_VGPR
            },
        );
    }
    words
}

/// Encodings near the row's seed: other kinds of source, each extension, and then single bits of those.
fn neighbours(table: &Table, row: &Row, random: &mut fastrand::Rng) -> Vec<Words> {
    let layout = table.layout(row.format).unwrap();
    let plain = seed(table, row);
    let mut forms = vec![plain];
    for field in [Field::Src0, Field::Src1, Field::Src2].into_iter().filter(|field| row.shape().slot(*field).is_some())
    {
        for code in [4, 106, 108, 124, 125, 126, 129, 193, 235, 240, 248, 253, codes::LITERAL] {
            let mut words = plain;
            layout.bits(field).set(&mut words, code);
            forms.push(words);
        }
    }
    let mut extended = vec![plain];
    for (code, word) in [(codes::DPP, 0xff01_5100), (codes::DPP8, 0xfac6_8800), (codes::SDWA, 0)] {
        let mut words = plain;
        layout.bits(Field::Src0).set(&mut words, code);
        words[usize::from(layout.words)] = word;
        extended.extend(layout.has(Field::Src0).then_some(words));
    }
    for base in extended {
        forms.push(base);
        for _ in 0..FLIPS {
            let mut words = base;
            for _ in 0..random.usize(1..4) {
                words[random.usize(..=usize::from(layout.words))] ^= 1 << random.u32(..32);
            }
            forms.push(words);
        }
    }
    forms
}

const FLIPS: usize = 24;

fn instructions(target: Target, wave_size: WaveSize) -> Vec<(Inst, Vec<u8>)> {
    let table = Table::of(target, wave_size);
    let mut random = fastrand::Rng::with_seed(1);
    let mut found = BTreeMap::new();
    for row in Op::ALL.iter().flat_map(|op| table.rows_of(*op)) {
        let plain = decode(target, wave_size, &bytes_of(seed(table, row)));
        if plain.map(|inst| inst.second.unwrap_or(inst.op)) != Ok(row.op) {
            eprintln!("SEED {target} {:?} {:?}", row.format, row.op);
        }
        for mut bytes in neighbours(table, row, &mut random).into_iter().map(bytes_of) {
            if let Ok(inst) = decode(target, wave_size, &bytes) {
                bytes.truncate(inst.size.into());
                found.insert(bytes, inst);
            }
        }
    }
    found.into_iter().map(|(bytes, inst)| (inst, bytes)).collect()
}

#[test]
fn every_opcode_prints_as_llvm_does_and_encodes_again() {
    let mut differences = Vec::new();
    for (target, wave_size) in variants() {
        let (insts, encodings): (Vec<_>, Vec<_>) = instructions(target, wave_size).into_iter().unzip();
        let texts = objdump::disassemble(target.name(), wave_size.lanes(), &encodings);
        for ((inst, bytes), expected) in insts.iter().zip(&encodings).zip(texts) {
            if inst.to_string() != expected {
                differences.push(format!("{target} {:?} {bytes:02x?}\t{inst}\t{expected}", inst.format));
            }
            if let Err(error) = encode(inst, &mut Vec::new()) {
                differences.push(format!("{target} {:?} {bytes:02x?}\t{inst}\t{error}", inst.format));
            }
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}

#[test]
fn tmpdump() {
    let mut s = String::new();
    for (target, wave_size) in variants() {
        for (inst, bytes) in instructions(target, wave_size) {
            let ok = encode(&inst, &mut Vec::new()).is_ok();
            s += &format!("{target}\t{}\t{:?}\t{bytes:02x?}\t{inst}\t{ok}\n", wave_size.lanes(), inst.format);
        }
    }
    std::fs::write("/tmp/isa/dump", s).unwrap();
}
