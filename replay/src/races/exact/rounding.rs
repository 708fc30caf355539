//! Lanes that store one floating-point result, each rounded in its own way (rule 1).

use consan_trace::table::{Access, Stores};
use consan_trace::{MAX_LANES, Resolved, Stored, active_lanes};

/// Values this close, relative to the larger, differ only by rounding even in 16 bits.
const TOLERANCE: f64 = 1.0 / 64.0;

/// Gives the lanes that store one reduction's result to one address the value of the lowest of them.
/// Returns, for each lane whose value that changes, the lowest lane.
pub fn unify(access: &Access, resolved: &Resolved, lanes: u64, stored: &mut [Stored; MAX_LANES]) -> Vec<(u8, u8)> {
    let Stores::Reduction { float_bytes, stages } = access.intent.stores else { return Vec::new() };
    let (mut changed, mut rest) = (Vec::new(), lanes);
    while rest != 0 {
        let lowest = rest.trailing_zeros() as usize;
        let sharing = active_lanes(rest).filter(|&lane| resolved.addresses[lane] == resolved.addresses[lowest]);
        let sharing: u64 = sharing.map(|lane| 1 << lane).sum();
        rest &= !sharing;
        // Where the terms cancel, the results need not be close.
        // Further lanes may repeat the very same butterfly.
        let (span, count) = (1 << stages.min(6), sharing.count_ones() as usize);
        let mut repeats = active_lanes(sharing).zip(active_lanes(sharing).skip(span));
        let is_one_butterfly =
            count <= span || count.is_multiple_of(span) && repeats.all(|(lane, later)| stored[lane] == stored[later]);
        if is_one_butterfly || active_lanes(sharing).all(|lane| is_close(stored[lane], stored[lowest], float_bytes)) {
            for lane in active_lanes(sharing) {
                changed.extend((stored[lane] != stored[lowest]).then_some((lane as u8, lowest as u8)));
                stored[lane] = stored[lowest];
            }
        }
    }
    changed
}

fn is_close(left: Stored, right: Stored, float_bytes: u8) -> bool {
    let (Stored::Bytes(left), Stored::Bytes(right)) = (left, right) else { return true };
    let size = usize::from(float_bytes.clamp(2, 8));
    left.chunks_exact(size).zip(right.chunks_exact(size)).all(|(left, right)| {
        let (a, b) = (float(left), float(right));
        left == right || (a - b).abs() <= TOLERANCE * a.abs().max(b.abs())
    })
}

/// Two bytes are read as a bfloat16, under which close halves are close as well.
fn float(bytes: &[u8]) -> f64 {
    let mut top = [0; 8];
    top[8 - bytes.len()..].copy_from_slice(bytes);
    let bits = u64::from_le_bytes(top);
    if bytes.len() == 8 { f64::from_bits(bits) } else { f32::from_bits((bits >> 32) as u32).into() }
}
