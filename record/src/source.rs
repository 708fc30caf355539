//! Quotes source lines into a kernel's table, so that a trace can be reported where the sources are not.

use std::fs;

use consan_trace::table::Frame;
use rustc_hash::FxHashMap;

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_LINE_CHARACTERS: usize = 1000;

pub fn quote_lines<'a>(frames: impl Iterator<Item = &'a mut Frame>) {
    let mut by_file: FxHashMap<String, Vec<&mut Frame>> = FxHashMap::default();
    for frame in frames.filter(|frame| frame.line != 0) {
        by_file.entry(frame.file.clone()).or_default().push(frame);
    }
    for (path, frames) in by_file {
        // Debug information may name anything, such as /dev/stdin or a pipe.
        let is_source = fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES);
        let Some(bytes) = is_source.then(|| fs::read(&path).ok()).flatten() else { continue };
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
        for frame in frames {
            frame.text =
                lines.get(frame.line as usize - 1).map(|line| line.chars().take(MAX_LINE_CHARACTERS).collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
