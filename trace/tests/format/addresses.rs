use std::collections::BTreeMap;
use std::ops::Range;

use consan_trace::synthetic::{self, APERTURES, TraceBuilder, lanes};
use consan_trace::table::{Access, Address, BufferAddress, BufferFamily, Operation, Scalar, Step, Value, Vector};
use consan_trace::{Resolved, Stored, active_lanes};

use crate::first_wave;

const POINTER: [Vector; 2] = [Vector(0), Vector(1)];
const BASE: [Scalar; 2] = [Scalar(0), Scalar(1)];
const LDS_END: u32 = 64 << 10;

/// A write by lanes 0 to 3, after a trip through the file.
fn write(address: Address, bytes: u8, value: Value, scalars: &[u32], vectors: &[Vec<u32>]) -> (Resolved, Vec<Stored>) {
    let mut table = synthetic::table("k", 64);
    table.checks_global = true;
    let access = Access { bytes, value, ..synthetic::access(&mut table, Operation::Write, address) };
    let wait = Step::Wait { counter: consan_trace::table::Counter::Lds, outstanding: 0 };
    let run = synthetic::add_run(&mut table, 6, 3, vec![Step::Access(access.clone()), wait]);
    let mut builder = TraceBuilder::default();
    let kernel = builder.kernel(table);
    let mut dispatch = builder.dispatch(&kernel, synthetic::launch(1, 64));
    dispatch.record((0, 0), run, 0b1111, scalars, vectors);
    dispatch.end();
    let kept = first_wave(&builder.into_trace()).records().next().unwrap();
    (kept.get().resolve(&access), kept.get().stored(&access)[..4].to_vec())
}

/// The LDS mask, the global mask, and the start and length in each of their lanes.
fn touched(address: Address, bytes: u8, scalars: &[u32], vectors: &[Vec<u32>]) -> (u64, u64, Vec<(u64, u8)>) {
    let (resolved, _) = write(address, bytes, Value::Unknown, scalars, vectors);
    let ranges =
        active_lanes(resolved.lds | resolved.global).map(|lane| (resolved.addresses[lane], resolved.bytes[lane]));
    (resolved.lds, resolved.global, ranges.collect())
}

fn buffer(family: BufferFamily, index: Option<Vector>) -> Address {
    let (resource, scalar_offset) = ([0, 1, 2, 3].map(Scalar), Some(Scalar(4)));
    Address::Buffer(BufferAddress { family, resource, scalar_offset, index, lane_offset: Some(Vector(0)), offset: 0 })
}

#[test]
fn lds_addresses_wrap_and_stop_at_the_allocation() {
    let bases = vec![-8i32 as u32, 0, LDS_END - 12, LDS_END - 8];
    let end = u64::from(LDS_END);
    let address = Address::Lds { base: Vector(0), offset: 8 };
    assert_eq!(touched(address, 8, &[], &[bases]), (0b111, 0, vec![(0, 8), (8, 8), (end - 4, 4)]));
    let address = Address::LdsByLane { base: Scalar(0), base_mask: 0xffff, offset: -4, stride: 16 };
    assert_eq!(touched(address, 12, &[0xdead_0104], &[]).2, [(256, 12), (272, 12), (288, 12), (304, 12)]);
}

#[test]
fn flat_lanes_go_by_their_apertures() {
    let vectors = [vec![16, 16, !0, 32], vec![APERTURES.lds, APERTURES.private, 7, APERTURES.lds]];
    let expected = (0b1001, 0b0100, vec![(20, 4), (0x8_0000_0003, 4), (36, 4)]);
    assert_eq!(touched(Address::Flat { pointer: POINTER, offset: 4 }, 4, &[], &vectors), expected);
}

#[test]
fn an_offset_can_carry_a_flat_lane_into_an_aperture() {
    let vectors = [vec![-8_i32 as u32; 4], [APERTURES.lds - 1, APERTURES.private - 1].repeat(2)];
    assert_eq!(touched(Address::Flat { pointer: POINTER, offset: 12 }, 4, &[], &vectors), (0b0101, 0, vec![(4, 4); 2]));
}

#[test]
fn global_offsets_are_signed_and_indices_are_not() {
    let vectors = [lanes(|_| 0x8000_0000), lanes(|_| 1)];
    let first = |address| touched(address, 4, &[0, 1, 64], &vectors).2[0].0;
    assert_eq!(first(Address::Global { pointer: POINTER, offset: -4 }), 0x1_7fff_fffc);
    assert_eq!(first(Address::GlobalIndexed { base: BASE, index: Vector(0), offset: -4 }), 0x1_7fff_fffc);
    let uniform = Address::Uniform { base: BASE, index: Some(Scalar(2)), offset: -4 };
    assert_eq!(touched(uniform, 64, &[0, 1, 64], &[]), (0, 1, vec![(0x1_0000_003c, 64)]));
}

#[test]
fn raw_buffers_are_checked_by_dword() {
    let offsets = [vec![0, 32, 48, 0x8000_0000]];
    let lengths = |family, records, flags| {
        let (_, _, ranges) = touched(buffer(family, None), 16, &[0x1000, 0, records, flags, 0], &offsets);
        ranges.into_iter().map(|(start, bytes)| (start - 0x1000, bytes)).collect::<Vec<_>>()
    };
    assert_eq!(lengths(BufferFamily::Cdna, 42, 0), [(0, 16), (32, 8)]);
    assert_eq!(lengths(BufferFamily::Rdna, 42, 3 << 28), [(0, 16), (32, 8)]);
    assert_eq!(lengths(BufferFamily::Rdna, 1, 2 << 28).len(), 4);
    assert_eq!(lengths(BufferFamily::Rdna, 0, 2 << 28), []);
}

#[test]
fn the_scalar_offset_counts_towards_a_raw_buffers_end() {
    for (family, flags) in [(BufferFamily::Cdna, 0), (BufferFamily::Rdna, 3 << 28)] {
        let offsets = [vec![0, 4, 8, -4_i32 as u32]];
        assert_eq!(touched(buffer(family, None), 4, &[0, 0, 72, flags, 64], &offsets).2, [(64, 4), (68, 4)]);
    }
}

#[test]
fn structured_buffers_are_checked_by_index() {
    let vectors = [vec![4, 24, 0, 0], vec![0, 1, 2, 3]];
    let starts =
        |family, flags| touched(buffer(family, Some(Vector(1))), 4, &[0, 24 << 16, 3, flags, 1000], &vectors).2;
    assert_eq!(starts(BufferFamily::Cdna, 0), [(1004, 4), (1048, 4), (1048, 4)]);
    assert_eq!(starts(BufferFamily::Rdna, 0), [(1004, 4), (1048, 4)]);
}

#[test]
fn a_scratch_resource_is_private() {
    let resource = [0x1000, 1 << 31, !0, 1 << 23 | 3 << 21];
    assert_eq!(touched(buffer(BufferFamily::Cdna, None), 4, &resource, &[]), (0, 0, vec![]));
}

#[test]
fn stored_bytes_come_from_the_right_place() {
    let address = Address::Lds { base: Vector(0), offset: 0 };
    let vectors = [lanes(|lane| 8 * lane), lanes(|_| 0x4433_2211), lanes(|_| 0x8877_6655)];
    let stored = |bytes, words: &[u8], skip| {
        let value = Value::Words { words: words.iter().copied().map(Vector).collect(), skip };
        write(address.clone(), bytes, value, &[], &vectors).1[3]
    };
    assert_eq!(stored(8, &[2, 1], 0), Stored::Bytes(0x4433_2211_8877_6655u128.to_le_bytes()));
    assert_eq!(stored(2, &[1], 2), Stored::Bytes(0x4433u128.to_le_bytes()));
    assert_eq!(stored(4, &[0], 0), Stored::Bytes(24u128.to_le_bytes()));

    let address = Address::LdsByLane { base: Scalar(5), base_mask: !0, offset: 0, stride: 4 };
    let (_, loaded) = write(address, 4, Value::Loaded(buffer(BufferFamily::Cdna, None)), &[0x1000, 0, 16], &vectors);
    let expected = [(0x1000, 4), (0x1008, 4), (0, 0), (0, 0)].map(|(address, bytes)| Stored::Loaded { address, bytes });
    assert_eq!(loaded, expected);
}

/// How many times each byte is touched, counting no further than `most`.
fn coverage(ranges: impl Iterator<Item = Range<u64>>, most: u8) -> BTreeMap<u64, u8> {
    let mut counts = BTreeMap::new();
    ranges.flatten().for_each(|byte| _ = counts.entry(byte).and_modify(|count| *count = most).or_insert(1));
    counts
}

#[test]
fn rows_hold_the_same_bytes_as_the_lanes() {
    let (mut rng, mut regular) = (fastrand::Rng::with_seed(1), [0; 5]);
    let mut table = synthetic::table("k", 64);
    table.checks_global = true;
    let runs = Vec::from_iter((0..200).map(|turn| {
        let offset = [0, 0, 6, 64, -8][rng.usize(..5)];
        let address = match turn % 5 {
            0 => Address::Lds { base: Vector(0), offset: offset as u32 },
            1 => Address::Flat { pointer: POINTER, offset },
            2 => Address::Global { pointer: POINTER, offset },
            3 => Address::GlobalIndexed { base: BASE, index: Vector(0), offset },
            _ => buffer([BufferFamily::Cdna, BufferFamily::Rdna][rng.usize(..2)], None),
        };
        let operation = [Operation::Read, Operation::Write][rng.usize(..2)];
        let bytes = [1, 2, 4, 12][rng.usize(..4)];
        let access = Access { bytes, ..synthetic::access(&mut table, operation, address) };
        (synthetic::add_run(&mut table, 5, 2, vec![Step::Access(access)]), u32::from(bytes))
    }));
    let mut builder = TraceBuilder::default();
    let kernel = builder.kernel(table);
    let mut dispatch = builder.dispatch(&kernel, synthetic::launch(1, 64));
    for &(run, bytes) in runs.iter().cycle().take(10_000) {
        let base = [0, 2, 1024, LDS_END - 200, -200_i32 as u32][rng.usize(..5)];
        let strides: [u32; 6] = std::array::from_fn(|bit| {
            if rng.u8(..4) == 0 { [0, bytes, 1, 256, -128_i32 as u32, 1 << 31][rng.usize(..6)] } else { bytes << bit }
        });
        let low = lanes(|lane| active_lanes(lane.into()).fold(base, |sum, bit| sum.wrapping_add(strides[bit])));
        let high = [0, 7, !0, APERTURES.lds, APERTURES.lds - 1, APERTURES.private][rng.usize(..6)];
        let exec = [!0, !0, 0xffff_ffff, 0xff00, 0xff0, 0x7f, 1 << 9, 0b101][rng.usize(..8)];
        let scalars = [!0xf, [0, !0][rng.usize(..2)], [!0, 1100][rng.usize(..2)], rng.u32(..4) << 28, rng.u32(..9)];
        dispatch.record((0, 0), run, exec, &scalars, &[low, lanes(|_| high)]);
    }
    dispatch.end();
    for kept in first_wave(&builder.into_trace()).records() {
        let record = kept.get();
        let access = record.run().accesses().next().unwrap();
        let (Some(rows), resolved) = (record.rows(access), record.resolve(access)) else { continue };
        regular[record.run_id().index() % 5] += 1;
        let exec = record.exec();
        assert_eq!((resolved.lds, resolved.global), if rows.is_lds { (exec, 0) } else { (0, exec) });
        let ranges = active_lanes(exec).map(|lane| resolved.range(lane));
        let most = if access.operation == Operation::Read { 1 } else { 2 };
        assert_eq!(coverage(rows.ranges(), most), coverage(ranges.clone(), most), "{access:?} {rows:?}");
        let bits = ranges.fold(0, |bits, range| bits | range.start | range.end);
        assert_eq!(rows.boundary_bits().trailing_zeros(), bits.trailing_zeros(), "{access:?} {rows:?}");
    }
    assert!(regular.iter().all(|&count| count > 100), "{regular:?}");
}
