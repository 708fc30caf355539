use std::fs::File;
use std::path::Path;

use consan_trace::synthetic;
use consan_trace::table::{Operation, RunId, SiteId, Step};
use consan_trace::wire::{EntryRecord, FIRST_RUN_TAG};
use consan_trace::{Entry, Launch, Note, PackError, Packer, Process, Trace, WriteError, Writer, WrittenKernel};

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

fn dispatch_many(path: &Path, name: &str, max_bytes: Option<u64>) {
    let (mut writer, kernel) = join(path, name, max_bytes);
    for _ in 0..200 {
        let mut packer = Packer::begin(&mut writer, &kernel, synthetic::launch(1, 64)).unwrap();
        let wave = packer.begin_wave(&EntryRecord::default()).unwrap();
        assert_eq!(packer.pack(&mut writer, wave, &[BARRIER, [0; 4], BARRIER].concat()).unwrap(), 4);
        packer.end_wave(&mut writer, wave).unwrap();
        packer.end(&mut writer).and_then(|()| writer.flush()).unwrap();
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
    assert_eq!(trace.dispatches().filter(is_right).count(), 600);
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
        Packer::begin(&mut writer, &kernel, synthetic::launch(1, 64)).unwrap();
    });
    assert!(!only_dispatch(&trace).is_complete());
}

#[test]
fn garbled_records_cut_their_wave() {
    let trace = recorded(|path| {
        let (mut writer, kernel) = join(path, "a", None);
        let mut packer = Packer::begin(&mut writer, &kernel, synthetic::launch(1, 64)).unwrap();
        assert!(packer.begin_wave(&EntryRecord { workgroup: [1, 0, 0], ..EntryRecord::default() }).is_err());
        let wave = packer.begin_wave(&EntryRecord::default()).unwrap();
        assert!(packer.begin_wave(&EntryRecord::default()).is_err());
        let garbled = packer.pack(&mut writer, wave, &[BARRIER, [99; 4], BARRIER].concat());
        assert!(matches!(garbled, Err(PackError::Garbled(_))));
        assert!(packer.pack(&mut writer, wave, &BARRIER).is_err() && packer.end_wave(&mut writer, wave).is_err());
        packer.end(&mut writer).and_then(|()| writer.flush()).unwrap();
    });
    let wave = first_wave(&trace);
    assert_eq!(wave.records().map(|record| record.get().run_id()).collect::<Vec<_>>(), [RunId(0)]);
    assert!(!wave.has_ended() && !only_dispatch(&trace).is_complete());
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
            assert!(matches!(Packer::begin(&mut writer, &kernel, launch), Err(WriteError::Invalid(_))));
        }
    });
}

#[test]
fn a_full_disk_is_an_error() {
    let error = Writer::open(Path::new("/dev/full"), &Process::default(), None).err().unwrap();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}
