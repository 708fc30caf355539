//! The labels of the dispatches in which a finding occurred.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The first in alphabetical order are kept, so that they do not depend on the order of the analysis.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels(BTreeSet<String>);

impl Labels {
    pub const MOST: usize = 100;

    pub fn add(&mut self, labels: impl IntoIterator<Item = String>) {
        for label in labels {
            if self.0.insert(label) && self.0.len() > Self::MOST {
                self.0.pop_last();
            }
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &String> {
        self.0.iter()
    }
}

impl FromIterator<String> for Labels {
    fn from_iter<I: IntoIterator<Item = String>>(labels: I) -> Self {
        let mut all = Self::default();
        all.add(labels);
        all
    }
}

impl IntoIterator for Labels {
    type Item = String;
    type IntoIter = std::collections::btree_set::IntoIter<String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_labels_are_kept_in_any_order() {
        let names = (0..300).map(|number| format!("test_{number:03}"));
        assert_eq!(Labels::from_iter(names.clone().rev()), Labels(names.take(Labels::MOST).collect()));
    }
}
