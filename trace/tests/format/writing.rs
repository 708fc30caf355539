use std::fs::File;
use std::path::Path;

use consan_trace::synthetic;
use consan_trace::table::{Operation, RunId, SiteId, Step};
use consan_trace::wire::{EntryRecord, FIRST_RUN_TAG};
use consan_trace::{
    Entry, Launch, Note, OpenDispatch, PackError, Packer, Process, Trace, WaveId, WriteError, Writer, WrittenKernel,
};

use crate::{first_wave, is_damaged, only_dispatch};

const BARRIER: [u32; 4] = [FIRST_RUN_TAG, !0, !0, 0];

fn recorded(record: impl FnOnce(&Path)) -> Trace {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("trace");
    let file = File::options().append(true).create(true).open(&path).unwrap();
    consan_trace::start(&file).unwrap();
    record(&path);
    consan_trace::finish(&file, "summary").unwrap();
    Trace::open(&path).unwrap()
}

fn join(path: &Path, name: &str, max_bytes: Option<u64>) -> (Writer, WrittenKernel) {
    let process = Process { pid: 7, program: name.to_owned(), ..Process::default() };
    let mut writer = Writer::open(path, &process, max_bytes).unwrap();
    let mut table = synthetic::table(name, 64);
    synthetic::add_barrier(&mut table);
    let kernel = writer.kernel(table, "library").unwrap();
    (writer, kernel)
}

fn one_wave(writer: &mut Writer, kernel: &WrittenKernel, run: impl FnOnce(&mut Packer, &mut Writer, WaveId)) {
    let dispatch = OpenDispatch::begin(writer, kernel, synthetic::launch(1, 64)).unwrap();
    assert!(dispatch.wave(&EntryRecord { workgroup: [1, 0, 0], ..EntryRecord::default() }).is_err());
    let (mut packer, wave) = (Packer::new(dispatch.clone()), dispatch.wave(&EntryRecord::default()).unwrap());
    packer.begin_wave(wave, &EntryRecord::default()).unwrap();
    run(&mut packer, writer, wave);
    packer.finish(writer).and_then(|packed| dispatch.end(writer, packed)).and_then(|()| writer.flush()).unwrap();
}

fn dispatch_many(path: &Path, name: &str, max_bytes: Option<u64>) {
    let (mut writer, kernel) = join(path, name, max_bytes);
    for _ in 0..200 {
        one_wave(&mut writer, &kernel, |packer, writer, wave| {
            packer
                .pack(writer, wave, &[BARRIER, BARRIER].concat())
                .and_then(|()| packer.end_wave(writer, wave))
                .unwrap();
        });
    }
}

#[test]
fn processes_with_one_pid_share_a_file_and_stay_apart() {
    let trace = recorded(|path| {
        std::thread::scope(|scope| {
            drop(["a", "b", "c"].map(|name| scope.spawn(move || dispatch_many(path, name, None))))
        });
    });
    assert!(!is_damaged(&trace));
    assert!(matches!(trace.entries().last(), Some(Entry::Finish(summary)) if summary == "summary"));
    let is_right = |dispatch: &consan_trace::Dispatch| {
        dispatch.is_complete()
            && dispatch.table().name == dispatch.process.program
            && dispatch.kernel.library() == "library"
    };
    assert_eq!(trace.dispatches().filter(|dispatch| is_right(dispatch)).count(), 600);
}

#[test]
fn the_size_limit_holds_for_the_file_and_leaves_a_note() {
    let trace = recorded(|path| ["a", "b"].into_iter().for_each(|name| dispatch_many(path, name, Some(5000))));
    assert!((3500..=5000).contains(&trace.file_bytes()) && !is_damaged(&trace));
    let notes = trace.entries().filter(|entry| matches!(entry, Entry::Note(_, Note::SizeLimit { bytes: 5000 })));
    assert_eq!(notes.count(), 2);
}

#[test]
fn a_dispatch_that_only_began_is_incomplete() {
    let trace = recorded(|path| {
        let (mut writer, kernel) = join(path, "a", None);
        OpenDispatch::begin(&mut writer, &kernel, synthetic::launch(1, 64)).unwrap();
    });
    assert!(!only_dispatch(&trace).is_complete());
}

#[test]
fn records_that_are_lost_or_overwritten_cut_their_wave() {
    for flawed in [&[0; 4][..], &[99; 4], &BARRIER[..2], &BARRIER[..3]] {
        let trace = recorded(|path| {
            let (mut writer, kernel) = join(path, "a", None);
            one_wave(&mut writer, &kernel, |packer, writer, wave| {
                assert!(packer.begin_wave(wave, &EntryRecord::default()).is_err());
                packer.pack(writer, wave, &BARRIER).unwrap();
                packer.flush(writer).unwrap();
                assert!(matches!(packer.pack(writer, wave, &[&BARRIER, flawed].concat()), Err(PackError::Garbled(_))));
                assert!(packer.pack(writer, wave, &BARRIER).is_err() && packer.end_wave(writer, wave).is_err());
            });
        });
        let wave = first_wave(&trace);
        assert_eq!(wave.records().map(|record| record.get().run_id()).collect::<Vec<_>>(), [RunId(0)]);
        assert!(!wave.has_ended() && !only_dispatch(&trace).is_complete());
    }
}

#[test]
fn impossible_tables_and_launches_are_refused() {
    recorded(|path| {
        let (mut writer, kernel) = join(path, "a", None);
        let mut missing_site = synthetic::table("k", 64);
        synthetic::add_run(&mut missing_site, 0, 0, vec![Step::Barrier(SiteId(0))]);
        let mut missing_vector = synthetic::table("k", 64);
        synthetic::add_lds_access(&mut missing_vector, Operation::Write);
        missing_vector.runs[0].vectors = 1;
        for table in [synthetic::table("k", 48), missing_site, missing_vector] {
            assert!(matches!(writer.kernel(table, ""), Err(WriteError::Invalid(_))));
        }
        for launch in [Launch::default(), synthetic::launch(1, 4096)] {
            assert!(matches!(OpenDispatch::begin(&mut writer, &kernel, launch), Err(WriteError::Invalid(_))));
        }
    });
}

#[test]
fn a_full_disk_is_an_error() {
    let error = Writer::open(Path::new("/dev/full"), &Process::default(), None).err().unwrap();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}
