//! How a hint names places in the source.

use consan_replay::SourcePlace;

use crate::report::finding::{Access, Frame};
use crate::report::source::{code_of, file_name};

/// Each access's own line or, if that is the same for all, the nearest line of a caller that tells them apart.
pub fn parting_places(accesses: &[Access]) -> Vec<String> {
    let own_lines = |access: &Access| {
        let own = access.site.frames.iter().filter(|frame| frame.line > 0 && !frame.is_in_toolchain());
        Vec::from_iter(own.map(Frame::place))
    };
    let lines = Vec::from_iter(accesses.iter().map(own_lines));
    let at_depth = |depth| Option::<Vec<_>>::from_iter(lines.iter().map(|own| own.get(depth).cloned()));
    let parting = (0..).map_while(at_depth).find(|places| places.iter().any(|place| *place != places[0]));
    parting.unwrap_or_else(|| accesses.iter().map(|access| access.site.place()).collect())
}

/// The statement's first line, and where it is.
pub fn quoted(place: &SourcePlace) -> String {
    let code = code_of(&place.text, &place.file).trim().trim_start_matches(['}', ' ']).trim_end_matches([' ', '{']);
    format!("`{code}` at {}:{}", file_name(&place.file), place.line)
}
