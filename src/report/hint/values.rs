//! The values of a lane collision.

use crate::report::english::listed;
use crate::report::finding::{Access, Finding};

/// `4 (0x4) and 5 (0x5)`.
pub fn values(finding: &Finding) -> Option<String> {
    let bytes = finding.overlap[1] - finding.overlap[0];
    let show = |access: &Access| {
        let hex = access.value.as_ref()?;
        let number = u128::from_str_radix(hex.strip_prefix("0x")?, 16).ok()?;
        Some(likely_meaning(number, bytes).map_or(hex.clone(), |meaning| format!("{meaning} ({hex})")))
    };
    finding.accesses.iter().map(show).collect::<Option<Vec<_>>>().map(listed)
}

/// The code does not say a value's type, but small integers and everyday floats have different bits.
fn likely_meaning(number: u128, bytes: u64) -> Option<String> {
    let (integer, float, shown) = match bytes {
        1 | 2 => return Some(number.to_string()),
        4 => (
            i64::from(number as i32),
            f64::from(f32::from_bits(number as u32)),
            format!("{:?}", f32::from_bits(number as u32)),
        ),
        8 => (number as i64, f64::from_bits(number as u64), format!("{:?}", f64::from_bits(number as u64))),
        _ => return None,
    };
    if integer.unsigned_abs() < 1 << 24 {
        Some(integer.to_string())
    } else {
        (1e-12..1e12).contains(&float.abs()).then_some(shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shown_as_the_type_that_it_seems_to_have() {
        let meanings = [(0xffff_fffe, 4), (0x3dcc_cccd, 4), (0x4004 << 48, 8), (0x7f00_0001, 4), (200, 1), (1, 16)];
        let meanings = meanings.map(|(number, bytes)| likely_meaning(number, bytes).unwrap_or_default());
        assert_eq!(meanings, ["-2", "0.1", "2.5", "", "200", ""]);
    }
}
