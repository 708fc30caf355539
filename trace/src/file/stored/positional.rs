//! Fields in order, with no tags: the directories of blocks, and all metadata of version 1.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::file::frame::MAX_TABLE_BYTES;

const BINCODE: Configuration<LittleEndian, Varint, Limit<MAX_TABLE_BYTES>> = bincode::config::standard().with_limit();

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, BINCODE).expect("a directory holds only integers")
}

/// `None` unless `bytes` are exactly one value.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, length) = bincode::serde::decode_from_slice(bytes, BINCODE).ok()?;
    (length == bytes.len()).then_some(value)
}
