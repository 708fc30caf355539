//! The drain thread's loop.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use consan_trace::Note;

use super::pool::Search;
use super::queue::DrainedQueue;
use super::shared::{LONGEST_PAUSE, Shared};
use super::workers::Workers;

const POLLS_PER_FULL_SEARCH: u32 = 16;
/// How often a slow dispatch is saved in case of SIGKILL or `_exit`. Each time splits its records, so it slows down.
const FIRST_CHECKPOINT: Duration = Duration::from_millis(50);
const LONGEST_CHECKPOINT: Duration = Duration::from_millis(500);
/// All of a record has reached the host this long after any part of it.
const SETTLING: Duration = Duration::from_millis(5);

pub struct DrainThread {
    pub shared: Arc<Shared>,
    pub new_queues: Receiver<DrainedQueue>,
    pub queues: Vec<DrainedQueue>,
    pub workers: Workers,
}

impl DrainThread {
    pub fn run(mut self) -> ! {
        // SAFETY: this sets only the thread's own timer slack, which would otherwise exceed the shortest pause.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000_u64) };
        loop {
            self.work_until_idle();
            thread::park();
        }
    }

    fn work_until_idle(&mut self) {
        let mut last_checkpoint = Instant::now();
        for poll in (1..=POLLS_PER_FULL_SEARCH).cycle() {
            let salvages = self.shared.salvages_requested.load(SeqCst);
            self.queues.extend(self.new_queues.try_iter());
            if salvages != self.shared.salvages_done.load(SeqCst) {
                self.salvage();
                self.shared.salvages_done.store(salvages, SeqCst);
                last_checkpoint = Instant::now();
            }
            let search = if poll == POLLS_PER_FULL_SEARCH { Search::Full } else { Search::Quick };
            self.queues.iter_mut().for_each(|queue| queue.poll(search, &mut self.workers));
            let quiet = self.queues.iter().filter_map(DrainedQueue::time_without_news).min().unwrap_or_default();
            if last_checkpoint.elapsed() >= (quiet / 2).clamp(FIRST_CHECKPOINT, LONGEST_CHECKPOINT) {
                self.queues.iter_mut().for_each(|queue| queue.checkpoint(&mut self.workers));
                last_checkpoint = Instant::now();
            }
            self.workers.start();
            let pause = self.queues.iter_mut().map(DrainedQueue::conclude).min();
            if self.shared.in_flight.is_empty() {
                return;
            }
            thread::park_timeout(pause.unwrap_or(LONGEST_PAUSE));
        }
    }

    /// A new wave takes three looks: at its entry record, at its other records, and at those once settled.
    fn salvage(&mut self) {
        for _ in 0..3 {
            if !self.shared.in_flight.is_empty() {
                thread::sleep(SETTLING);
            }
            for queue in &mut self.queues {
                queue.poll(Search::Full, &mut self.workers);
                queue.checkpoint(&mut self.workers);
            }
            self.workers.finish();
        }
        self.queues.retain_mut(|queue| queue.end_if_dead(&mut self.workers));
        // The signal may have come while its thread held the lock.
        if self.shared.is_interrupted.swap(false, SeqCst)
            && let Some(kernel) = self.shared.last_unrecorded.try_lock().ok().and_then(|kernel| kernel.clone())
        {
            let note = Note::LastUnrecorded { demangled: kernel.to_string() };
            self.workers.output.attempt(|writer| Ok(writer.note(&note)?));
        }
    }
}
