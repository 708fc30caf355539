//! Random runs with many lanes to an access, which take the paths that handle a whole wave at once.

use fastrand::Rng;

use crate::properties::assert_equals_reference;
use crate::script::{GLOBAL, Script, add, read, write};

fn wide(seed: u64) -> Script {
    let (mut script, mut random) = (Script::new(4, 3), Rng::with_seed(seed));
    let (base, spread) = [(0, 64), (0, 2048), (GLOBAL, 4096), (GLOBAL, 1 << 18)][random.usize(..4)];
    let (unit, values) = ([4, 4, 2][random.usize(..3)], random.u32(1..3));
    for workgroup in 0..4 {
        for _ in 0..2 {
            for _ in 0..random.usize(1..6) {
                let (start, stride) = (random.u32(..spread / unit) * unit, [0, 4, 4, 12][random.usize(..4)]);
                let is_scattered = random.bool();
                let mut lane = |lane: u32| {
                    let offset = if is_scattered { random.u32(..spread / unit) * unit } else { start + lane * stride };
                    (base + offset, random.u32(..values))
                };
                let (lanes, (address, value)) = (Vec::from_iter((1..24).map(&mut lane)), lane(0));
                let kind = random.usize(..4);
                let op = [read(address), read(address), write(address, value), add(address)][kind].clone();
                let op = lanes.into_iter().fold(op, |op, (address, value)| op.and_lane(address, value));
                script.access((workgroup, random.usize(..3)), &format!("site {kind}"), op);
            }
            script.barrier(workgroup);
        }
    }
    script
}

#[test]
fn replay_equals_the_reference_on_wide_accesses() {
    let findings: usize =
        (0..150).map(|seed| assert_equals_reference(&wide(seed).trace(), &format!("seed {seed}")).len()).sum();
    assert!(findings > 150, "only {findings} findings");
}
