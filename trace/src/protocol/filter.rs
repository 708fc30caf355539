//! Selects kernels by name and by library, alike in the recorder and in replay.

use glob::Pattern;
use regex::Regex;

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error(transparent)]
    Name(#[from] regex::Error),
    #[error("it is not a glob: {}", .0.msg)]
    Path(#[from] glob::PatternError),
}

/// A glob that may leave out leading folders, so that it holds in any checkout. It also matches itself.
#[derive(Clone, Debug)]
pub struct PathPattern(Pattern);

impl PathPattern {
    pub fn new(text: &str) -> Result<Self, glob::PatternError> {
        Pattern::new(text.trim_start_matches("./")).map(Self)
    }

    pub fn matches(&self, path: &str) -> bool {
        let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        std::iter::once(path).chain(tails).any(|tail| self.0.matches(tail) || self.0.as_str() == tail)
    }
}

/// An unanchored regular expression that also matches itself, so that a name can be pasted from a report.
#[derive(Clone, Debug)]
pub struct NamePattern {
    /// `None` for a name that is no regular expression, such as `k(int (*) [4])`.
    regex: Option<Regex>,
    literal: String,
}

impl NamePattern {
    pub fn new(text: &str) -> Result<Self, regex::Error> {
        // The text report cuts long names short.
        let shortened = text.strip_suffix("...").filter(|start| start.contains(['(', '<']));
        let regex = match Regex::new(text) {
            Err(_) if shortened.is_some() || has_parameters(text) => None,
            regex => Some(regex?),
        };
        Ok(Self { regex, literal: shortened.unwrap_or(text).to_owned() })
    }

    pub fn matches(&self, name: &str) -> bool {
        name.contains(&self.literal) || self.regex.as_ref().is_some_and(|regex| regex.is_match(name))
    }
}

/// Whether it could be a demangled name, and not just a regular expression with a mistake.
fn has_parameters(text: &str) -> bool {
    let begins_as_name = text.starts_with(|c: char| c.is_alphabetic() || c == '_') || text.starts_with("(anonymous");
    let opened = text.matches('(').count();
    begins_as_name && opened > 0 && opened == text.matches(')').count()
}

/// `--kernel`, `--library`, and their opposites.
#[derive(Clone, Debug, Default)]
pub struct KernelFilter {
    wanted: Vec<NamePattern>,
    skipped: Vec<NamePattern>,
    wanted_libraries: Vec<PathPattern>,
    skipped_libraries: Vec<PathPattern>,
}

impl KernelFilter {
    pub fn new(wanted: &[String], skipped: &[String]) -> Result<Self, regex::Error> {
        let compile = |texts: &[String]| texts.iter().map(|text| NamePattern::new(text)).collect::<Result<_, _>>();
        Ok(Self { wanted: compile(wanted)?, skipped: compile(skipped)?, ..Self::default() })
    }

    pub fn with_libraries(self, wanted: &[String], skipped: &[String]) -> Result<Self, FilterError> {
        let compile = |texts: &[String]| texts.iter().map(|text| PathPattern::new(text)).collect::<Result<_, _>>();
        Ok(Self { wanted_libraries: compile(wanted)?, skipped_libraries: compile(skipped)?, ..self })
    }

    /// An unknown library is empty, and no pattern matches it.
    pub fn selects_library(&self, path: &str) -> bool {
        let matches = |patterns: &[PathPattern]| !path.is_empty() && patterns.iter().any(|it| it.matches(path));
        (self.wanted_libraries.is_empty() || matches(&self.wanted_libraries)) && !matches(&self.skipped_libraries)
    }

    pub fn selects(&self, mangled: &str, demangled: &str) -> bool {
        let matches = |pattern: &NamePattern| pattern.matches(mangled) || pattern.matches(demangled);
        (self.wanted.is_empty() || self.wanted.iter().any(matches)) && !self.skipped.iter().any(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_itself_but_a_broken_expression_is_refused() {
        for name in [
            "racy(int*, int)",
            "k(int (*) [4])",
            "(anonymous namespace)::k(float (&) [2][3])",
            "void each<main::{lambda(int)#1}>(main::{lambda(int)#1})",
            "void k<op::operator+>(char const**)",
        ] {
            let pattern = NamePattern::new(name).unwrap();
            assert!(pattern.matches(name) && !pattern.matches("racy(int*)"), "{name}");
        }
        assert!(NamePattern::new("k<tile<4>>(in...").unwrap().matches("k<tile<4>>(int*)"));
        assert!(["(", "scan(", "*scan*", "[a", "(?z)k"].iter().all(|text| NamePattern::new(text).is_err()));
    }

    #[test]
    fn skipping_wins_and_either_name_matches() {
        let filter = KernelFilter::new(&["^scan<".to_owned()], &["Id".to_owned()]).unwrap();
        assert!(filter.selects("_Z4scanIfE", "scan<float>"));
        assert!(!filter.selects("_Z4scanIdE", "scan<double>"));
        assert!(!filter.selects("sort", "sort"));
        assert!(KernelFilter::default().selects("sort", "sort"));
    }
}
