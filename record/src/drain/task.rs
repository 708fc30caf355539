//! What a worker is asked to do for one dispatch.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};

use consan_trace::{OpenDispatch, PackError, Packed, Packer, WaveId, Writer};

use super::memory::{Chunk, ENTRY_WORDS, RECORD_WORDS};
use super::output::Output;
use super::pool::Records;
use crate::support::lock;

/// What comes back to the drain thread.
pub enum Returned {
    Cleared(Vec<Chunk>),
    /// The dispatch with this token is in the trace.
    Written(u32),
}

pub struct Task {
    /// Only this worker's tasks use it.
    pub packer: Arc<Mutex<Packer>>,
    pub records: Vec<(WaveId, Records)>,
    pub then: Then,
    pub returns: Sender<Returned>,
}

pub enum Then {
    Nothing,
    /// Writes out what unfinished waves have recorded.
    Flush,
    /// Every worker that has a part of the dispatch gets this, and the last one ends the dispatch.
    End(Arc<Ending>),
}

pub struct Ending {
    pub dispatch: Arc<OpenDispatch>,
    pub token: u32,
    pub packed: Mutex<Packed>,
}

/// To be sent once the output has been flushed.
pub struct Receipt {
    token: u32,
    returns: Sender<Returned>,
}

impl Receipt {
    pub fn send(self) {
        // Only a dead queue has no receiver.
        let _ = self.returns.send(Returned::Written(self.token));
    }
}

impl Task {
    /// A measure of the work.
    pub fn bytes(&self) -> usize {
        self.records.iter().map(|(_, records)| 4 * records.words.len()).sum()
    }

    /// [`Output::flush`] must follow.
    pub fn run(self, output: &mut Output) -> Option<Receipt> {
        let packer = &mut *lock(&self.packer);
        let mut cleared = Vec::with_capacity(self.records.len());
        for (index, (wave, records)) in self.records.iter().enumerate() {
            if let Some((_, next)) = self.records.get(index + 1) {
                next.chunk.prefetch_records(next.words.end);
            }
            let is_whole = output.attempt(|writer| pack(packer, writer, *wave, records)).is_some();
            if records.ends_chunk {
                records.chunk.clear(if is_whole { records.words.end } else { RECORD_WORDS });
                cleared.push(records.chunk);
            }
        }
        // Only a dead queue has no receiver.
        let _ = self.returns.send(Returned::Cleared(cleared));
        match self.then {
            Then::Nothing => None,
            Then::Flush => output.attempt(|writer| Ok(packer.flush(writer)?)).and(None),
            Then::End(ending) => end(packer, output, ending).map(|token| Receipt { token, returns: self.returns }),
        }
    }
}

fn pack(packer: &mut Packer, writer: &mut Writer, wave: WaveId, records: &Records) -> Result<(), PackError> {
    let Records { chunk, mut words, begins_wave, ends_wave, ends_chunk } = records.clone();
    if begins_wave {
        packer.begin_wave(wave, &chunk.entry_record())?;
        words.start = ENTRY_WORDS;
    }
    if words.start > words.end || ends_chunk && chunk.peek(words.end) != 0 {
        return Err(packer.cut(wave, "there are more than the wave wrote"));
    }
    packer.pack(writer, wave, chunk.words(words))?;
    if ends_wave { packer.end_wave(writer, wave) } else { Ok(()) }
}

/// Returns the dispatch's token if this was its last part.
fn end(packer: &mut Packer, output: &mut Output, mut ending: Arc<Ending>) -> Option<u32> {
    let packed = output.attempt(|writer| Ok(packer.finish(writer)?));
    *lock(&ending.packed) += packed.unwrap_or_default();
    if Arc::get_mut(&mut ending).is_none() {
        // Another worker may write the end, which must follow these blocks.
        output.flush();
    }
    let Ending { dispatch, token, packed } = Arc::into_inner(ending)?;
    output.attempt(|writer| Ok(dispatch.end(writer, packed.into_inner().unwrap_or_else(PoisonError::into_inner))?));
    Some(token)
}
