//! The forms in which a report is shown. Each is a function of the report alone.

pub mod html;
pub mod json;
pub mod junit;
pub mod sarif;
mod summary;
pub mod text;

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};
    use std::{env, fs};

    use super::super::{Report, sample};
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
            assert_golden(&format!("{name}.json"), &json::render(&report));
            assert_golden(&format!("{name}.sarif"), &sarif::render(&report, &roots));
            assert_golden(&format!("{name}.xml"), &junit::render(&report, &roots));
        }
        assert_golden("empty.html", &html::render(&sample::empty()));
    }

    #[test]
    fn json_carries_everything() {
        assert_eq!(serde_json::from_str::<Report>(&json::render(&sample::racy())).unwrap(), sample::racy());
    }

    #[test]
    fn json_that_names_no_check_is_about_races() {
        let mut value = serde_json::to_value(sample::racy()).unwrap();
        value.as_object_mut().unwrap().remove("checks").unwrap();
        value["findings"][0].as_object_mut().unwrap().remove("check").unwrap();
        assert_eq!(serde_json::from_value::<Report>(value).unwrap(), sample::racy());
    }

    #[test]
    fn a_finding_has_one_or_more_places() {
        let with_lines = |lines: &[u32]| Report { findings: vec![sample::at_lines(lines)], ..sample::racy() };
        for lines in [&[7][..], &[7, 8, 8, 20]] {
            let report = with_lines(lines);
            for text in [text::render(&report, &[], false), junit::render(&report, &[])] {
                assert_eq!(text.matches("write by thread").count(), lines.len(), "{text}");
            }
            let sarif: serde_json::Value = serde_json::from_str(&sarif::render(&report, &[])).unwrap();
            assert_eq!(sarif["runs"][0]["results"][0]["relatedLocations"].as_array().unwrap().len(), lines.len() - 1);
        }
        assert!(serde_json::from_str::<Report>(&json::render(&with_lines(&[]))).is_err());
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
}
