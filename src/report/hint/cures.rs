//! The statements that a diagnosis calls for.

use consan_replay::{Diagnosis, SourcePlace};

use super::context::Context;
use super::language::Language;
use crate::report::finding::{Cure, Finding};
use crate::report::source::tidy;

pub fn cures(finding: &Finding, context: &Context) -> Vec<Cure> {
    let language = Language::of(finding);
    let cure = |statement: &str, place: &SourcePlace, tried| Cure {
        insert: format!("{statement}{}", language.terminator),
        file: tidy(&place.file),
        line: place.line,
        position: place.side,
        column: place.column,
        needs_braces: place.needs_braces,
        text: place.text.clone(),
        tried,
    };
    match context.diagnosis {
        Diagnosis::Barriers(barriers) if language.takes_statements => {
            let statement = if barriers.spans_grid { language.grid_barrier } else { Some(language.barrier) };
            barriers.places.iter().filter_map(|place| Some(cure(statement?, place, barriers.tried.is_some()))).collect()
        }
        Diagnosis::Fences { places, tried } => {
            places.iter().filter_map(|place| Some(cure(language.fence?, place, tried.is_some()))).collect()
        }
        // Only a count of zero is right however the compiler orders the instructions next time.
        Diagnosis::Wait { place: Some(place), tried, .. } if language.has_asm => {
            vec![cure(&format!("asm volatile(\"{}\" ::: \"memory\")", (context.wait)(0)), place, tried.is_some())]
        }
        _ => Vec::new(),
    }
}
