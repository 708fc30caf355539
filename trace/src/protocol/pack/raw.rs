//! A record as a probe wrote it, and its packed form.

use crate::model::address::{Apertures, Registers};
use crate::model::bytes::push_varint;
use crate::model::kernel::{Layout, Part};
use crate::model::table::{Run, RunId, Scalar, Vector};
use crate::model::validate::TICKET_SCALARS;
use crate::model::words::{MAX_LANES, all_lanes, push_words};
use crate::protocol::wire;

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub run_id: RunId,
    pub run: &'a Run,
    pub exec: u64,
    pub wave_size: u8,
    pub apertures: Apertures,
    /// From the tag on.
    pub words: &'a [u32],
}

impl RawRecord<'_> {
    pub fn lanes(&self, vector: Vector) -> &[u32] {
        let lanes = usize::from(self.wave_size);
        &self.words[wire::vectors_start(self.run.scalars) as usize + vector.index() * lanes..][..lanes]
    }

    /// Appends the record to the two streams. Returns whether it has an entry among the values.
    pub fn pack(&self, layout: &Layout, addresses: &mut Vec<u8>, values: &mut Vec<u8>) -> bool {
        let is_partial = self.exec != all_lanes(self.wave_size);
        push_varint(addresses, self.run_id.0 << 1 | u32::from(is_partial));
        if is_partial {
            addresses.extend_from_slice(&self.exec.to_le_bytes());
        }
        self.pack_part(&layout.addresses, addresses);
        if let Some(Scalar(first)) = layout.tickets {
            (first..first + TICKET_SCALARS).for_each(|word| addresses.extend(self.scalar(Scalar(word)).to_le_bytes()));
        }
        if layout.values.is_empty() {
            return false;
        }
        let start = values.len();
        values.extend([0; 2]);
        self.pack_part(&layout.values, values);
        let length = (values.len() - start - 2) as u16;
        values[start..start + 2].copy_from_slice(&length.to_le_bytes());
        true
    }

    fn pack_part(&self, part: &Part, out: &mut Vec<u8>) {
        part.scalars.iter().for_each(|&scalar| out.extend_from_slice(&self.scalar(scalar).to_le_bytes()));
        part.vectors.iter().for_each(|&vector| push_words(out, self.lanes(vector), self.exec));
    }
}

impl Registers for RawRecord<'_> {
    fn exec(&self) -> u64 {
        self.exec
    }

    fn apertures(&self) -> Apertures {
        self.apertures
    }

    fn scalar(&self, scalar: Scalar) -> u32 {
        self.words[wire::RECORD_HEADER_WORDS as usize + scalar.index()]
    }

    fn vector(&self, vector: Vector) -> [u32; MAX_LANES] {
        let mut words = [0; MAX_LANES];
        words[..self.wave_size.into()].copy_from_slice(self.lanes(vector));
        words
    }
}
