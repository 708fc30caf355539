//! The forms in which a report is shown. Each is a function of the report alone.

pub mod html;
pub mod junit;
pub mod sarif;
pub mod text;

use std::path::{self, Path, PathBuf};

use serde::Serialize;

use super::Report;

pub fn json(report: &Report) -> String {
    pretty(report)
}

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports have only strings as keys") + "\n"
}

/// `1 dispatch`, `1,200 dispatches`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(count))
}

pub fn grouped(number: u64) -> String {
    let mut digits = number.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// The ways in which a compiler may have spelled a folder: with its links, and without.
pub fn spellings(folder: &Path) -> Vec<PathBuf> {
    [path::absolute(folder), folder.canonicalize()].into_iter().flatten().collect()
}

/// The file's path from the first of the roots that holds it; otherwise its path as it is.
pub fn relative<'a>(file: &'a str, roots: &[PathBuf]) -> &'a str {
    roots.iter().find_map(|root| Path::new(file).strip_prefix(root).ok()?.to_str()).unwrap_or(file)
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use super::super::sample;
    use super::*;

    fn assert_golden(name: &str, actual: &str) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name);
        let actual = actual.replace(env!("CARGO_PKG_VERSION"), "VERSION");
        if env::var_os("CONSAN_BLESS").is_some() {
            fs::write(&path, &actual).unwrap();
        }
        let expected = fs::read_to_string(&path).unwrap_or_default();
        assert!(actual == expected, "{name} differs; CONSAN_BLESS=1 rewrites it. It is now:\n{actual}");
    }

    #[test]
    fn every_format_matches_its_golden_file() {
        let roots = [PathBuf::from("/project")];
        for (name, report) in [("race", sample::racy()), ("empty", sample::empty())] {
            assert_golden(&format!("{name}.txt"), &text::render(&report, &roots, false));
            assert_golden(&format!("{name}.json"), &json(&report));
            assert_golden(&format!("{name}.sarif"), &sarif::render(&report, &roots));
            assert_golden(&format!("{name}.xml"), &junit::render(&report, &roots));
        }
        assert_golden("empty.html", &html::render(&sample::empty()));
    }

    #[test]
    fn json_carries_everything() {
        assert_eq!(serde_json::from_str::<Report>(&json(&sample::racy())).unwrap(), sample::racy());
    }

    #[test]
    fn hostile_text_stays_text() {
        let report = sample::hostile();
        let is_tame = |text: &str| !text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}');
        let (text, junit, html) =
            (text::render(&report, &[], false), junit::render(&report, &[]), html::render(&report));
        assert!(is_tame(&text) && !text.contains("\nconsan: forged"), "{text}");
        assert!(is_tame(&junit) && !junit.contains("<b>") && !junit.contains("]]>"), "{junit}");
        assert_eq!(html.matches("</script>").count(), html::render(&sample::racy()).matches("</script>").count());
        assert!(!html.contains("<b>") && !html.contains("<!--"));
    }

    #[test]
    fn counts_read_as_english() {
        assert_eq!(counted(1, "dispatch"), "1 dispatch");
        assert_eq!(counted(100, "race"), "100 races");
        assert_eq!(counted(1_234_567, "access"), "1,234,567 accesses");
    }
}
