//! The trace reader, and replay behind it.
//!
//! A fuzzer cannot guess checksums or work through compression. So seeds are expanded, and inputs are read twice: as
//! they are, and with their checksums mended. This module knows the frames only from `docs/trace-format.md`.

use std::fs;
use std::num::NonZeroU32;

use consan_replay::{Options, analyse};
use consan_trace::{Dispatch, Entry, Trace, active_lanes};

const FILE_HEADER_BYTES: usize = 16;
const HEADER_BYTES: usize = 36;
const SECTION_HEADER_BYTES: usize = 9;
const FINISH: usize = 7;

pub fn seeds() -> Vec<Vec<u8>> {
    let mut paths: Vec<_> =
        fs::read_dir(consan_harness::fixture("golden")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "trace"));
    paths.sort();
    paths.iter().map(|path| expanded(&fs::read(path).unwrap())).collect()
}

pub fn run(input: &[u8]) -> bool {
    if let Ok(trace) = Trace::from_bytes(input.to_vec()) {
        trace.entries().for_each(drop);
    }
    let Ok(trace) = Trace::from_bytes(mended(input.to_vec())) else { return false };
    let mut is_whole = true;
    for entry in trace.entries() {
        match entry {
            Entry::Dispatch(dispatch) => read_everything(&dispatch),
            Entry::Damage(_) => is_whole = false,
            _ => {}
        }
    }
    for drop_barrier in [None, NonZeroU32::new(1)] {
        analyse(std::slice::from_ref(&trace), &Options { drop_barrier, ..Options::default() }).unwrap();
    }
    is_whole && trace.damage_in_records().is_none()
}

fn read_everything(dispatch: &Dispatch) {
    for workgroup in dispatch.workgroups() {
        workgroup.key(&mut Vec::new(), 1 << 20);
        for kept in workgroup.waves.iter().flat_map(|wave| wave.records()) {
            let record = kept.get();
            let _ = (record.key(), record.tickets());
            for access in record.run().accesses() {
                record.stored(access);
                let resolved = record.resolve(access);
                assert!(active_lanes(resolved.lds | resolved.global).all(|lane| !resolved.range(lane).is_empty()));
                assert!(
                    active_lanes(resolved.lds).all(|lane| resolved.range(lane).end <= dispatch.launch.lds_bytes.into())
                );
            }
        }
    }
}

fn word(bytes: &[u8], offset: usize) -> usize {
    u32::from_le_bytes(bytes[offset..offset + 4].try_into().unwrap()) as usize
}

fn set_word(bytes: &mut [u8], offset: usize, word: u32) {
    bytes[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
}

/// Gives each frame the checksums of what it now holds, and the finish mark its offset.
fn mended(mut file: Vec<u8>) -> Vec<u8> {
    let mut start = FILE_HEADER_BYTES;
    while let Some((header, rest)) = file.get_mut(start..).and_then(|frame| frame.split_at_mut_checked(HEADER_BYTES)) {
        let payload = &rest[..word(header, 24).min(rest.len())];
        if word(header, 4) == FINISH {
            set_word(header, 16, start as u32);
        }
        set_word(header, 24, payload.len() as u32);
        set_word(header, 28, crc32fast::hash(payload));
        set_word(header, 32, crc32fast::hash(&header[..32]));
        start += HEADER_BYTES + payload.len();
    }
    file
}

/// The same trace with no section compressed.
fn expanded(file: &[u8]) -> Vec<u8> {
    let (header, mut frames) = file.split_at(FILE_HEADER_BYTES);
    let mut out = header.to_vec();
    while let Some(header) = frames.split_off(..HEADER_BYTES) {
        let mut sections = frames.split_off(..word(header, 24)).unwrap();
        let start = out.len();
        out.extend(header);
        while let Some(section) = sections.split_off(..SECTION_HEADER_BYTES) {
            let stored = sections.split_off(..word(section, 5)).unwrap();
            out.extend([&[0], &section[1..5], &section[1..5]].concat());
            out.extend(if section[0] == 0 { stored.to_vec() } else { zstd::decode_all(stored).unwrap() });
        }
        let payload_bytes = out.len() - start - HEADER_BYTES;
        set_word(&mut out, start + 24, payload_bytes as u32);
    }
    mended(out)
}
