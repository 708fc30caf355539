//! Each target on a fixed series of mutations, about a second's worth.

use std::panic::catch_unwind;

use fastrand::Rng;

fn mutate(input: &mut Vec<u8>, rng: &mut Rng) {
    let (at, length) = (rng.usize(..input.len()), 1 << rng.u32(..4));
    let (aligned, end) = (at / length * length, (at / length * length + length).min(input.len()));
    match rng.u32(..16) {
        0 => input.truncate(at + 1),
        1..=3 => input[aligned..end].fill([0, 0x7f, 0xff][rng.usize(..3)]),
        4..=5 => {
            let from = rng.usize(..=input.len() - (end - aligned)) / length * length;
            input.copy_within(from..from + end - aligned, aligned);
        }
        6..=8 => input[at] = rng.u8(..),
        _ => input[at] ^= 1 << rng.u32(..8),
    }
}

fn twin(seeds: Vec<Vec<u8>>, run: fn(&[u8]) -> bool, rounds: u64) {
    assert!(seeds.iter().all(|seed| run(seed)), "a seed was refused");
    let accepted = (0..rounds).filter(|&round| {
        let mut rng = Rng::with_seed(round);
        let mut input = seeds[rng.usize(..seeds.len())].clone();
        (0..1 << rng.u32(..5)).for_each(|_| mutate(&mut input, &mut rng));
        catch_unwind(|| run(&input)).unwrap_or_else(|_| panic!("round {round} failed"))
    });
    assert!((1..rounds).contains(&(accepted.count() as u64)), "mutations should get both answers");
}

#[test]
fn bundle() {
    twin(crate::bundle::seeds(), crate::bundle::run, 10_000);
}

#[test]
fn decoder() {
    twin(crate::decoder::seeds(), crate::decoder::run, 30_000);
}

#[test]
fn rewriter() {
    twin(crate::rewriter::seeds(), crate::rewriter::run, 500);
}

#[test]
fn trace() {
    twin(crate::trace::seeds(), crate::trace::run, 200);
}
