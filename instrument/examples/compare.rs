//! `compare FILE...` checks the decoder against `llvm-objdump-22` on all the GPU code in these files, and that each
//! instruction encodes again. An encoding that repeats is compared once.

#[path = "../../isa/src/tests/objdump.rs"]
mod objdump;

use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;

use consan_instrument::object::{CodeObject, images};
use consan_isa::{DecodeError, Descriptor, Target, decode, encode};
use object::{Object, ObjectSection, SectionKind};
use rustc_hash::FxHashMap;

const BATCH: usize = 200_000;
const SHOWN: usize = 200;

/// How often each encoding occurs.
type Counts = FxHashMap<Vec<u8>, u64>;
/// By target and number of lanes.
type CountsByTarget = BTreeMap<(Target, u32), Counts>;

fn wave_size(target: Target, lanes: u32) -> consan_isa::WaveSize {
    target.facts().wave_sizes.iter().copied().find(|size| size.lanes() == lanes).unwrap_or(target.default_wave_size())
}

fn count(bytes: &[u8], by_target: &mut CountsByTarget) -> Result<(), Box<dyn Error>> {
    let object = CodeObject::parse(bytes)?;
    let target = object.target();
    let size = match object.kernels().first() {
        Some(kernel) => Descriptor::parse(target, &kernel.descriptor)?.wave_size,
        None => target.default_wave_size(),
    };
    let counts = by_target.entry((target, size.lanes())).or_default();
    for section in object::File::parse(bytes)?.sections().filter(|section| section.kind() == SectionKind::Text) {
        let mut code = section.data()?;
        while code.len() >= 4 {
            let length = match decode(target, size, code) {
                Ok(inst) => inst.size,
                Err(DecodeError::Graphics { size, .. }) => size,
                Err(_) => 8,
            };
            let (encoding, rest) = code.split_at(code.len().min(length.into()));
            match counts.get_mut(encoding) {
                Some(count) => *count += 1,
                None => drop(counts.insert(encoding.to_vec(), 1)),
            }
            code = rest;
        }
    }
    Ok(())
}

/// Prints the first differences, and returns how many instructions differ.
fn compare(target: Target, lanes: u32, counts: &Counts) -> u64 {
    let mut encodings: Vec<_> = counts.keys().cloned().collect();
    encodings.sort_unstable();
    let mut differences = Vec::new();
    for batch in encodings.chunks(BATCH) {
        for (bytes, expected) in batch.iter().zip(objdump::disassemble(target.name(), lanes, batch)) {
            let text = match decode(target, wave_size(target, lanes), bytes) {
                Ok(inst) => {
                    encode(&inst, &mut Vec::new()).map_or_else(|error| error.to_string(), |()| inst.to_string())
                }
                Err(error) => error.to_string(),
            };
            if text != expected {
                differences.push((bytes, text, expected));
            }
        }
    }
    for (bytes, text, expected) in differences.iter().step_by(differences.len() / SHOWN + 1) {
        println!("{target} differs {bytes:02x?}\t{text}\t{expected}");
    }
    differences.iter().map(|(bytes, ..)| counts[*bytes]).sum()
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut by_target = CountsByTarget::new();
    for path in std::env::args_os().skip(1) {
        let file = std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        for image in images(&file)?.iter().filter(|image| image.target().is_ok()) {
            count(&image.load()?, &mut by_target)?;
        }
    }
    let mut agrees = !by_target.is_empty();
    for ((target, lanes), counts) in &by_target {
        let (total, differ) = (counts.values().sum::<u64>(), compare(*target, *lanes, counts));
        println!("{target} wave{lanes}: {total} instructions ({} distinct), {differ} differ", counts.len());
        agrees &= differ == 0;
    }
    Ok(if agrees { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
