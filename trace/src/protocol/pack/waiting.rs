//! A wave's packed records that are in no piece yet.

use crate::file::block::Streams;

#[derive(Default)]
pub struct Waiting {
    pub streams: Streams,
    pub value_count: u32,
}
