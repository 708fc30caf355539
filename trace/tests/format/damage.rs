use consan_trace::{OpenError, Trace, VERSION};

use crate::is_damaged;
use crate::round_trip::{Contents, random_trace, read_all};

/// The damage must show, and each wave must be a prefix of what it was. Returns how many events are left.
fn check(damaged: Vec<u8>, whole: &Contents) -> usize {
    let Ok(trace) = Trace::from_bytes(damaged) else { return 0 };
    assert!(is_damaged(&trace));
    let contents = read_all(&trace);
    for (wave, (events, has_ended)) in &contents {
        assert!(whole[wave].0.starts_with(events));
        assert!(!has_ended || events.len() == whole[wave].0.len());
    }
    for dispatch in trace.dispatches().filter(|dispatch| dispatch.is_complete()) {
        let mut waves = whole.iter().filter(|(wave, _)| wave.0 == dispatch.launch.index);
        assert!(waves.all(|(wave, events)| contents.get(wave) == Some(events)));
    }
    contents.values().map(|(events, _)| events.len()).sum()
}

fn frame_starts(bytes: &[u8]) -> Vec<usize> {
    (0..bytes.len()).filter(|&offset| bytes[offset..].starts_with(b"\xc5FRM")).collect()
}

#[test]
fn every_cut_and_every_changed_byte_shows() {
    let (bytes, whole) = random_trace(2, 32, 20, 4);
    for offset in 0..bytes.len() {
        check(bytes[..offset].to_vec(), &whole);
        let mut flipped = bytes.clone();
        flipped[offset] ^= 1 << (offset % 8);
        check(flipped, &whole);
    }
}

#[test]
fn a_lost_repeated_or_appended_frame_shows() {
    let (bytes, whole) = random_trace(3, 64, 100, 5);
    for pair in frame_starts(&bytes).windows(2) {
        check([&bytes[..pair[0]], &bytes[pair[1]..]].concat(), &whole);
        check([&bytes[..], &bytes[pair[0]..pair[1]]].concat(), &whole);
        assert!(is_damaged(&Trace::from_bytes([&bytes[..pair[1]], &bytes[pair[0]..]].concat()).unwrap()));
    }
}

#[test]
fn reading_goes_on_after_a_torn_frame() {
    let (bytes, whole) = random_trace(4, 64, 100, 5);
    let starts = frame_starts(&bytes);
    let torn = [&bytes[..starts[6]], &bytes[starts[1]..starts[1] + 40], &bytes[starts[6]..]].concat();
    assert_eq!(check(torn, &whole), 100);
}

#[test]
fn a_file_of_torn_frames_is_read_in_linear_time() {
    let (bytes, whole) = random_trace(5, 64, 5000, u32::MAX);
    let starts = frame_starts(&bytes);
    let largest = starts.windows(2).max_by_key(|pair| pair[1] - pair[0]).unwrap()[0];
    assert_eq!(check([&bytes[..16], &bytes[largest..largest + 36].repeat(500_000)].concat(), &whole), 0);
}

#[test]
fn a_bad_header_is_named() {
    let (mut bytes, _) = random_trace(6, 64, 1, 1);
    assert!(matches!(Trace::from_bytes(Vec::new()), Err(OpenError::NotATrace)));
    assert!(matches!(Trace::from_bytes(b"\x7fELF and so on and so on".to_vec()), Err(OpenError::NotATrace)));
    assert!(matches!(Trace::from_bytes(bytes[..10].to_vec()), Err(OpenError::DamagedHeader)));
    bytes[8] += 1;
    assert!(matches!(Trace::from_bytes(bytes), Err(OpenError::NewerVersion(version)) if version == VERSION + 1));
}
