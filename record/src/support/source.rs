//! Quotes source lines into frames, so that a trace can be reported where the sources are not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;

use consan_trace::table::{Excerpt, Frame, is_in_toolchain};

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_LINE_CHARACTERS: usize = 1000;
/// How far an excerpt goes on after a site, if the end of its function does not show.
const MAX_LINES_AFTER: usize = 100;

/// Gives each frame its line, and returns the frames' functions, in which replay looks for the place of a barrier.
pub fn quote_lines<'a>(frames: impl Iterator<Item = &'a mut Frame>) -> Vec<Excerpt> {
    let mut excerpts = Vec::new();
    for (path, frames) in by_source_file(frames) {
        // Debug information may name anything, such as /dev/stdin or a pipe.
        let is_source = fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES);
        let Some(bytes) = is_source.then(|| fs::read(&path).ok()).flatten() else { continue };
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
        let quote = |line: &&str| line.chars().take(MAX_LINE_CHARACTERS).collect();
        let mut functions = BTreeSet::new();
        for frame in frames {
            frame.text = (frame.line as usize).checked_sub(1).and_then(|index| lines.get(index)).map(quote);
            // Where the compiler has lost the line, the function is still known.
            let site = frame.line.max(frame.function_line) as usize;
            if frame.function_line > 0 && site <= lines.len() && !is_in_toolchain(&path) {
                functions.insert((frame.function_line as usize - 1, site - 1));
            }
        }
        let mut ranges = Vec::from_iter(functions.into_iter().map(|(start, site)| function(&lines, start, site)));
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        excerpts.extend(ranges.into_iter().map(|range| Excerpt {
            file: path.clone(),
            first_line: range.start as u32 + 1,
            lines: lines[range].iter().map(quote).collect(),
        }));
    }
    excerpts
}

/// A frame with no line is left out: its file is a whole program or library, which would be read for each stack.
fn by_source_file<'a>(frames: impl Iterator<Item = &'a mut Frame>) -> BTreeMap<String, Vec<&'a mut Frame>> {
    let mut by_file: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for frame in frames.filter(|frame| frame.line > 0 || frame.function_line > 0) {
        by_file.entry(frame.file.clone()).or_default().push(frame);
    }
    by_file
}

/// From `start` to the first closing brace after `site` that is indented no further.
fn function(lines: &[&str], start: usize, site: usize) -> Range<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_end = |&at: &usize| lines[at].trim_start().starts_with('}') && indent(lines[at]) <= indent(lines[start]);
    let limit = lines.len().min(site + MAX_LINES_AFTER);
    start..(site..limit).find(is_end).map_or(limit, |end| end + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_functions_that_hold_sites_are_excerpted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "int secret;\nvoid k() {\n  if (a) {\n    b;\n  }\n  c;\n}\nint main() {}\n").unwrap();
        let file = file.path().to_str().unwrap().to_owned();
        let mut frames = [4, 6].map(|line| Frame { file: file.clone(), line, function_line: 2, ..Frame::default() });
        let lines = ["void k() {", "  if (a) {", "    b;", "  }", "  c;", "}"].map(String::from).into();
        assert_eq!(quote_lines(frames.iter_mut()), [Excerpt { file, first_line: 2, lines }]);
    }

    #[test]
    fn a_program_without_debug_information_is_not_read_as_source() {
        let mut frames =
            [("app", 0), ("app.hip", 7)].map(|(file, line)| Frame { file: file.to_owned(), line, ..Frame::default() });
        assert_eq!(Vec::from_iter(by_source_file(frames.iter_mut()).into_keys()), ["app.hip"]);
    }

    #[test]
    fn only_lines_that_exist_are_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"\xef\xbb\xbffirst\r\n  caf\xe9\n").unwrap();
        let path = file.path().to_str().unwrap();
        let mut frames = [(path, 1), (path, 2), (path, 3), (path, 0), ("/dev/zero", 1), ("", 1)]
            .map(|(file, line)| Frame { file: file.to_owned(), line, ..Frame::default() });
        quote_lines(frames.iter_mut());
        let texts = frames.each_ref().map(|frame| frame.text.as_deref());
        assert_eq!(texts, [Some("first"), Some("  caf\u{fffd}"), None, None, None, None]);
    }
}
