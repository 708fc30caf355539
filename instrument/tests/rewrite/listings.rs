//! Each kind of probe on each family, as text, so that a change to the probes is reviewed as a diff.

use std::fmt::Write;
use std::{env, fs};

use consan_harness::{assemble, fixture, repository};
use consan_instrument::object::CodeObject;
use consan_instrument::{Origin, Outcome, rewrite};
use consan_isa::{Descriptor, Target, decode};

use crate::options;

fn listing(target: Target) -> String {
    let bytes = assemble(target.name(), &[fs::read_to_string(fixture("rewriter/listed.s")).unwrap()]);
    let object = CodeObject::parse(&bytes).unwrap();
    let mut text = format!("; The clones of fixtures/rewriter/listed.s for {target}. Added code is indented.\n");
    for (number, kernel) in object.kernels().iter().enumerate() {
        let Outcome::Cloned(clone) = rewrite(&object, kernel, &options(false)).unwrap() else { panic!("no clone") };
        let loaded = CodeObject::parse(&clone.elf).unwrap();
        let code = loaded.code_at(loaded.kernels()[0].entry).unwrap();
        let Descriptor { wave_size, vgprs, sgprs, private_bytes, .. } =
            Descriptor::parse(target, &loaded.kernels()[0].descriptor).unwrap();
        writeln!(text, "\n{}: ; {vgprs} VGPRs, {sgprs} SGPRs, {private_bytes} private bytes", kernel.name).unwrap();
        let (mut last_part, mut last_op, mut repeats) = (None, None, 0);
        for &(offset, origin) in &clone.origins {
            let part = match origin {
                // These are much the same in every kernel.
                Origin::Entry | Origin::Refill | Origin::Unreachable if number > 0 => continue,
                Origin::Copy(_) | Origin::Redirected(_) => None,
                added => Some(added),
            };
            if let Some(part) = part.filter(|_| last_part != part) {
                writeln!(text, "    ; {part:?}").unwrap();
            }
            last_part = part;
            let inst = decode(target, wave_size, &code[offset as usize..]).unwrap();
            repeats = if part.is_none() && last_op.replace(inst.op) == Some(inst.op) { repeats + 1 } else { 0 };
            match repeats {
                0 | 1 => writeln!(text, "{}{inst}", if part.is_some() { "    " } else { "" }).unwrap(),
                2 => text.push_str("; ...\n"),
                _ => {}
            }
        }
    }
    text
}

#[test]
fn listings_are_current() {
    // gfx950's probes are gfx942's, and the other members of a family have those of the first.
    for target in [Target::Gfx90a, Target::Gfx942, Target::Gfx1100, Target::Gfx1201] {
        let (path, actual) = (repository().join(format!("instrument/tests/listings/{target}.s")), listing(target));
        if env::var_os("CONSAN_BLESS").is_some() {
            fs::write(&path, &actual).unwrap();
        }
        assert!(fs::read_to_string(&path).unwrap() == actual, "{path:?} differs; CONSAN_BLESS=1 rewrites it");
    }
}
