use std::fs::File;
use std::sync::Arc;

use consan_trace::synthetic::{self, TraceBuilder};
use consan_trace::{Dispatch, Entry, Frame, Receiver, ReceiverOptions, Trace};

use crate::is_damaged;

const BLOCKS: usize = 20;

/// Two dispatches that run together, with a record in each block.
fn sent() -> Vec<u8> {
    let mut builder = TraceBuilder::default();
    let mut table = synthetic::table("k", 64);
    let barrier = synthetic::add_barrier(&mut table);
    let kernel = builder.kernel(table);
    let mut dispatches = [(); 2].map(|()| builder.dispatch(&kernel, synthetic::launch(1, 64)));
    for turn in 0..2 * BLOCKS {
        dispatches[turn % 2].record((0, 0), barrier, !0, &[], &[]);
        dispatches[turn % 2].flush();
    }
    for mut dispatch in dispatches {
        dispatch.end_wave((0, 0));
        dispatch.end();
    }
    builder.into_bytes("")
}

fn is_whole(dispatch: &Dispatch) -> bool {
    dispatch.is_complete() && dispatch.workgroups().next().unwrap().waves[0].records().count() == BLOCKS
}

#[test]
fn dispatches_are_whole_wherever_their_blocks_waited() {
    let sent = sent();
    for (keeps_all, most_resident_bytes) in [(false, usize::MAX), (false, 0), (true, 1000), (true, usize::MAX)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trace");
        let file = File::options().read(true).append(true).create(true).open(&path).unwrap();
        consan_trace::start(&file).unwrap();
        let spill_folder = folder.path().into();
        let options = ReceiverOptions { keeps_all, max_bytes: None, most_resident_bytes, spill_folder };
        let mut receiver = Receiver::new(file, options).unwrap();

        let (mut frames, mut dispatches) = (&sent[16..], Vec::<Arc<Dispatch>>::new());
        while dispatches.len() < 2 {
            let frame = Frame::read(&mut frames, &receiver.residence()).unwrap().unwrap();
            if let Some(Entry::Dispatch(dispatch)) = receiver.accept(frame) {
                dispatches.push(dispatch);
            }
        }
        assert!(dispatches.iter().all(|dispatch| is_whole(dispatch)));
        assert_eq!(dispatches[0].resident_bytes() < 1000, most_resident_bytes <= 1000);
        receiver.keep(&dispatches[0]);
        receiver.omit(&dispatches[1], 5, None);
        receiver.finish("");

        let trace = Trace::open(&path).unwrap();
        assert!(receiver.failure().is_none() && !is_damaged(&trace));
        assert_eq!(trace.dispatches().filter(|dispatch| is_whole(dispatch)).count(), 1 + usize::from(keeps_all));
        let omits_one = |entry| matches!(entry, Entry::Omitted(_, it) if (it.dispatches, it.accesses) == (1, 5));
        assert_eq!(trace.entries().any(omits_one), !keeps_all);
    }
}
