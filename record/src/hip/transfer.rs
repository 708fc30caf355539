//! The bytes of a copy or a fill.

use consan_trace::host::{Action, Region};

use super::arguments::Arguments;
use super::calls::Shape;
use super::library::Library;

pub fn of_call(shape: Shape, arguments: Arguments, library: &Library) -> Action {
    let word = |offset| arguments.word(offset);
    let rows = |start, pitch, bytes, rows| Region { start, extent: [bytes, rows, 1], pitches: [pitch, 0] };
    let symbol = |offset| Some(Region::linear(library.symbol_address(word(offset))?.wrapping_add(word(24)), word(16)));
    let (reads, writes) = match shape {
        Shape::Copy { source, bytes } => {
            (Some(Region::linear(word(source), word(bytes))), Some(Region::linear(word(0), word(bytes))))
        }
        Shape::Copy2D => {
            (Some(rows(word(16), word(24), word(32), word(40))), Some(rows(word(0), word(8), word(32), word(40))))
        }
        Shape::Copy3D => return arguments.behind(0).map_or(Action::Unknown, of_copy_parameters),
        Shape::ToSymbol => (Some(Region::linear(word(8), word(16))), symbol(0)),
        Shape::FromSymbol => (symbol(8), Some(Region::linear(word(0), word(16)))),
        Shape::Fill { unit } => (None, Some(Region::linear(word(0), word(16).saturating_mul(unit)))),
        Shape::Fill2D { unit } => (None, Some(rows(word(0), word(8), word(24).saturating_mul(unit), word(32)))),
        Shape::Fill3D => (None, Some(volume(arguments, [0; 3], triple(arguments.from(40))))),
        Shape::WriteValue { bytes } => (None, Some(Region::linear(word(8), bytes))),
        Shape::Unknown => return Action::Unknown,
    };
    Action::Transfer { reads, writes }
}

/// Of a `hipMemcpy3DParms`.
pub fn of_copy_parameters(parameters: Arguments) -> Action {
    let extent = triple(parameters.from(128));
    // Each side is an array, a position and a pitched pointer. Of an array, the extent counts elements.
    let [source, destination] = [0, 64].map(|side| {
        let side = parameters.from(side);
        (side.word(0) == 0 && side.word(32) != 0).then(|| volume(side.from(32), triple(side.from(8)), extent))
    });
    match source.zip(destination) {
        Some((reads, writes)) if extent[0] > 0 => Action::Transfer { reads: Some(reads), writes: Some(writes) },
        _ => Action::Unknown,
    }
}

/// Of a `hipMemsetParams`.
pub fn of_fill_parameters(parameters: Arguments) -> Action {
    let row_bytes = parameters.word(40).saturating_mul(parameters.half(8).into());
    let (extent, pitches) = ([row_bytes, parameters.word(16).max(1), 1], [parameters.word(24), 0]);
    Action::Transfer { reads: None, writes: Some(Region { start: parameters.word(0), extent, pitches }) }
}

fn triple(words: Arguments) -> [u64; 3] {
    [0, 8, 16].map(|offset| words.word(offset))
}

/// In a `hipPitchedPtr`.
fn volume(pointer: Arguments, [x, y, z]: [u64; 3], extent: [u64; 3]) -> Region {
    let pitches = [pointer.word(8), pointer.word(8).saturating_mul(pointer.word(24))];
    let offset = x.wrapping_add(y.wrapping_mul(pitches[0])).wrapping_add(z.wrapping_mul(pitches[1]));
    Region { start: pointer.word(0).wrapping_add(offset), extent: extent.map(|length| length.max(1)), pitches }
}
