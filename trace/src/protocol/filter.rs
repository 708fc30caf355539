//! Selects kernels by name, alike in the recorder and in replay.

use regex::RegexSet;

/// `--kernel` and `--skip-kernel`.
#[derive(Clone, Debug, Default)]
pub struct KernelFilter {
    wanted: RegexSet,
    skipped: RegexSet,
}

impl KernelFilter {
    pub fn new(wanted: &[String], skipped: &[String]) -> Result<Self, regex::Error> {
        Ok(Self { wanted: RegexSet::new(wanted)?, skipped: RegexSet::new(skipped)? })
    }

    pub fn selects(&self, mangled: &str, demangled: &str) -> bool {
        let matches = |patterns: &RegexSet| patterns.is_match(mangled) || patterns.is_match(demangled);
        (self.wanted.is_empty() || matches(&self.wanted)) && !matches(&self.skipped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_wins_and_either_name_matches() {
        let filter = KernelFilter::new(&["^scan<".to_owned()], &["Id".to_owned()]).unwrap();
        assert!(filter.selects("_Z4scanIfE", "scan<float>"));
        assert!(!filter.selects("_Z4scanIdE", "scan<double>"));
        assert!(!filter.selects("sort", "sort"));
        assert!(KernelFilter::default().selects("sort", "sort"));
    }
}
