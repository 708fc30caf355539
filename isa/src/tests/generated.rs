//! Every opcode, in each of its forms and with random bits flipped, against LLVM.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use super::objdump;
use crate::layout::{Field, Words};
use crate::tables::{Kind, Row, Table};
use crate::{Address, Cache, Class, Extension, Format, Inst, Op, Operand, Target, WaveSize, codes, decode, encode};

fn variants(targets: impl IntoIterator<Item = Target>) -> impl Iterator<Item = (Target, WaveSize)> {
    targets.into_iter().flat_map(|target| target.facts().wave_sizes.iter().map(move |size| (target, *size)))
}

fn bytes_of(words: Words) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// The row's plainest encoding.
fn seed(table: &Table, row: &Row) -> Words {
    let layout = table.layout(row.format).unwrap();
    let mut words = std::array::from_fn(|index| layout.signature[index] | layout.filler[index]);
    words[usize::from(layout.words)] = 0x5678;
    let mut set = |field, value: u32| layout.bits(field).set(&mut words, value);
    set(Field::Opcode, row.opcode.into());
    set(Field::Gds, ["ds_gws", "_gs_reg_", "ds_ordered"].iter().any(|part| row.op.name().contains(part)).into());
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
    if row.format == Format::Sop1 && row.op.name().contains("barrier") {
        set(Field::Src0, codes::operand_code(Target::Gfx1201, Operand::Int(1)));
    }
    if row.format == Format::Sopk && row.op.name().starts_with("s_waitcnt") {
        set(Field::Data0, codes::operand_code(Target::Gfx1100, Operand::Null));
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

const FLIPS: usize = 12;

fn instructions(target: Target, wave_size: WaveSize) -> Vec<(Inst, Vec<u8>)> {
    let table = Table::of(target, wave_size);
    let mut random = fastrand::Rng::with_seed(1);
    let mut found = BTreeMap::new();
    for row in Op::ALL.iter().flat_map(|op| table.rows_of(*op)) {
        let plain = decode(target, wave_size, &bytes_of(seed(table, row)));
        assert_eq!(plain.map(|inst| inst.second.unwrap_or(inst.op)), Ok(row.op), "{target} {:?}", row.format);
        for mut bytes in neighbours(table, row, &mut random).into_iter().map(bytes_of) {
            if let Ok(inst) = decode(target, wave_size, &bytes) {
                bytes.truncate(inst.size.into());
                found.insert(bytes, inst);
            }
        }
    }
    found.into_iter().map(|(bytes, inst)| (inst, bytes)).collect()
}

/// Oddities that no compiler emits, and whose spelling in LLVM is not worth imitating.
fn is_spelled_differently(inst: &Inst) -> bool {
    let is_odd = |operand: &Operand| match *operand {
        Operand::Literal(bits) => bits & 0xff00 == 0,
        Operand::Float(_) => inst.class() == Class::Matrix && inst.op.name().starts_with("v_wmma"),
        Operand::Imm(message) => inst.op.name().starts_with("s_sendmsg") && message > 15,
        _ => false,
    };
    inst.operands().iter().any(is_odd)
        || inst.op == Op::SVersion
        || inst.op == Op::VCndmaskB32 && inst.format == Format::Vop2 && inst.modifiers.abs & 2 != 0
        || inst.operands().is_empty() && inst.modifiers.cache.contains(Cache::NT)
        || matches!(inst.modifiers.extension, Extension::Dpp8 { lanes: ..256, .. })
}

#[test]
fn every_opcode_prints_as_llvm_does() {
    const NOP: [u8; 4] = [0, 0, 0x80, 0xbf];
    let mut differences = Vec::new();
    for (target, wave_size) in variants(Target::of_each_instruction_set()) {
        let found = instructions(target, wave_size);
        // LLVM goes on at the second word of what it rejects. The padding keeps that from spreading.
        let padded: Vec<_> = found.iter().flat_map(|(_, bytes)| [bytes.clone(), NOP.to_vec()]).collect();
        let texts = objdump::disassemble(target.name(), wave_size.lanes(), &padded);
        let mut rejected = 0;
        for ((inst, bytes), expected) in found.iter().zip(texts.iter().step_by(2)) {
            if expected.is_empty() || expected.starts_with(".long") || expected.contains("/*") {
                // Unlike hardware, LLVM minds what the fields of absent operands hold.
                let mut usual = Vec::new();
                encode(inst, &mut usual).unwrap();
                rejected += usize::from(usual == *bytes);
            } else if !is_spelled_differently(inst) && inst.to_string() != *expected {
                differences.push(format!("{target} {bytes:02x?}: `{inst}`, not `{expected}`"));
            }
        }
        // LLVM also enforces some rules that leave the meaning alone.
        assert!(rejected * 50 < found.len(), "{target}: LLVM rejects {rejected} of {}", found.len());
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn every_opcode_encodes_again_and_describes_itself() {
    for (target, wave_size) in variants(Target::of_each_instruction_set()) {
        for (inst, bytes) in instructions(target, wave_size) {
            let mut encoded = Vec::new();
            assert_eq!(encode(&inst, &mut encoded), Ok(()), "{inst}");
            assert_eq!(encoded.len(), bytes.len(), "{inst}");
            assert_eq!(decode(target, wave_size, &bytes[..bytes.len() - 1]).ok(), None, "{inst}");
            for result in inst.results().iter().filter_map(|result| result.reg()) {
                assert!(inst.writes().contains(&result), "{inst}");
            }
            for source in inst.sources().iter().filter_map(|source| source.reg()) {
                assert!(inst.reads().contains(&source), "{inst}");
            }
            // The width that the name gives agrees with the registers that LLVM shows.
            let Some(memory) = inst.memory().filter(|memory| memory.bytes > 0) else { continue };
            let addresses = if matches!(memory.address, Address::LdsPair { .. }) { 2 } else { 1 };
            let words = memory.bytes.div_ceil(4);
            assert!(memory.data.is_none_or(|data| data.count == words), "{inst}");
            assert!(memory.result.is_none_or(|result| result.count == words * addresses), "{inst}");
        }
    }
}

#[test]
fn every_opcode_encodes_as_llvm_assembles_it() {
    for (target, wave_size) in variants(Target::ALL) {
        let table = Table::of(target, wave_size);
        let rows = Op::ALL.iter().flat_map(|op| table.rows_of(*op));
        // A seed's sources are all the same register, which a dual-issue pair's may not be.
        let rows = rows.filter(|row| row.format != Format::Vopd);
        // LLVM prints both encodings of these alike.
        let rows = rows.filter(|row| row.format != Format::Vop3 || !row.shape().slots.is_empty());
        let insts: Vec<_> = rows.map(|row| decode(target, wave_size, &bytes_of(seed(table, row))).unwrap()).collect();
        let source = tempfile::NamedTempFile::new().unwrap();
        fs::write(&source, insts.iter().map(|inst| format!("{inst}\n")).collect::<String>()).unwrap();
        let listing = objdump::run(
            Command::new("llvm-mc-22")
                .args(["--triple=amdgcn-amd-amdhsa", "--show-encoding"])
                .args(objdump::target_options(target.name(), wave_size.lanes()))
                .arg(source.path()),
        );
        let encodings: Vec<_> = listing.lines().filter_map(|line| Some(line.split_once("encoding: ")?.1)).collect();
        assert_eq!(encodings.len(), insts.len());
        for (inst, expected) in insts.iter().zip(encodings) {
            let mut bytes = Vec::new();
            encode(inst, &mut bytes).unwrap();
            let bytes: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
            assert_eq!(format!("[{}]", bytes.join(",")), expected, "{target} {inst}");
        }
    }
}
