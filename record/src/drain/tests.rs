use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};

use consan_trace::{OpenDispatch, Process, Writer, synthetic};

use super::slots::{Slot, SlotMemory};
use super::{Drain, PoolMemory, Recording};
use crate::status::StatusFile;

const STATUS_VARIABLE: &str = "CONSAN_TEST_STATUS_FILE";

/// The process ends, so the test runs itself again as a child.
#[test]
fn a_panic_on_the_drain_thread_ends_the_process_with_92_and_a_message() {
    let Some(status_path) = env::var_os(STATUS_VARIABLE) else {
        let status = tempfile::NamedTempFile::new().unwrap();
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child.arg("a_panic_on_the_drain_thread").env(STATUS_VARIABLE, status.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(92), "{output:?}");
        return assert!(fs::read_to_string(status).unwrap().ends_with("a bug in consan: on purpose\n"));
    };
    let mut writer = Writer::open("/dev/null".as_ref(), &Process::default(), None).unwrap();
    let kernel = writer.kernel(synthetic::table("k", 64), "").unwrap();
    let drain = Drain::start(writer.clone(), StatusFile::new(&status_path), 2).unwrap();
    // SAFETY: the memory has that size, and is never freed.
    let memory = unsafe { PoolMemory::new(vec![0u8; PoolMemory::bytes_for(1)].leak().as_mut_ptr() as u64, 1, 0) };
    drain.attach(memory, Arc::default()).record(Recording {
        dispatch: OpenDispatch::begin(&mut writer, &kernel, synthetic::launch(1, 64)).unwrap(),
        slot: Slot(Box::leak(Box::<SlotMemory>::default()).into()),
        completion: Some(Box::new(|_| panic!("on purpose"))),
        waits_for_earlier: true,
        counted_in: Vec::new(),
    });
    thread::sleep(Duration::from_secs(240));
}
