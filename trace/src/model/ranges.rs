//! Sets of dispatches or workgroups, by index.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A set of indices, written like `0-9,20,100-`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges {
    /// Inclusive, sorted, and neither overlapping nor touching.
    pub(crate) spans: Vec<(u64, u64)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RangeError {
    #[error("`{0}` is not a number or a range; write something like 0-9,20,100-")]
    Malformed(String),
    #[error("the range `{0}` ends before it starts")]
    Backwards(String),
}

impl Ranges {
    pub fn contains(&self, index: u64) -> bool {
        let candidate = self.spans.partition_point(|&(_, last)| last < index);
        self.spans.get(candidate).is_some_and(|&(first, _)| first <= index)
    }

    /// The first and last index of each span, in order. An open span ends at `u64::MAX`.
    pub fn spans(&self) -> &[(u64, u64)] {
        &self.spans
    }

    /// How many of the indices are less than `end`.
    pub fn count_below(&self, end: u64) -> u64 {
        self.spans.iter().map(|&(first, last)| last.saturating_add(1).min(end).saturating_sub(first)).sum()
    }
}

impl FromStr for Ranges {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, RangeError> {
        let mut spans = text.split(',').map(|span| parse_span(span.trim())).collect::<Result<Vec<_>, _>>()?;
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1.saturating_add(1);
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Ok(Self { spans })
    }
}

fn parse_span(text: &str) -> Result<(u64, u64), RangeError> {
    let number = |digits: &str| digits.trim().parse().map_err(|_| RangeError::Malformed(text.to_owned()));
    let (first, last) = match text.split_once('-') {
        None => (number(text)?, number(text)?),
        Some((first, "")) => (number(first)?, u64::MAX),
        Some((first, last)) => (number(first)?, number(last)?),
    };
    if first <= last { Ok((first, last)) } else { Err(RangeError::Backwards(text.to_owned())) }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, &(first, last)) in self.spans.iter().enumerate() {
            let separator = if position == 0 { "" } else { "," };
            match last {
                u64::MAX => write!(f, "{separator}{first}-")?,
                _ if first == last => write!(f, "{separator}{first}")?,
                _ => write!(f, "{separator}{first}-{last}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_inclusive_sorted_and_merged() {
        let ranges: Ranges = "100-, 20,3-9,0-4,10,200-300".parse().unwrap();
        assert_eq!(ranges.to_string(), "0-10,20,100-");
        assert!([0, 10, 20, 100, u64::MAX].into_iter().all(|index| ranges.contains(index)));
        assert!(![11, 19, 21, 99].into_iter().any(|index| ranges.contains(index)));
        assert_eq!(ranges.count_below(102), 14);
    }

    #[test]
    fn a_bad_range_is_named() {
        for text in ["", "-3", "1-2-3", "x", "99999999999999999999"] {
            assert_eq!(text.parse::<Ranges>(), Err(RangeError::Malformed(text.to_owned())));
        }
        assert_eq!("1,9-3".parse::<Ranges>(), Err(RangeError::Backwards("9-3".to_owned())));
    }
}
