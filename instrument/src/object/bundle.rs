//! Clang's offload bundles, plain and compressed. A linked file holds one for each source file, padded with zeros.
//!
//! A compressed bundle is read as a stream, so only the code object that is asked for takes memory.

use std::io::Read;

use super::ObjectError;
use super::error::Field;
use super::image::{Compression, Image, MAX_INFLATED_OBJECT, Storage, read_exactly};

const PLAIN_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";

const MAX_ENTRIES: u64 = 4096;
const MAX_ID_BYTES: u64 = 4096;
const MAX_INFLATED_BUNDLE: u64 = 32 << 30;
/// Far beyond what code compresses to, even for dozens of near-identical targets.
const MAX_COMPRESSION_RATIO: u64 = 4096;

pub(super) fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(PLAIN_MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

pub(super) fn images(mut bundles: &[u8]) -> Result<Vec<Image<'_>>, ObjectError> {
    let mut images = Vec::new();
    while let Some(start) = bundles.iter().position(|&byte| byte != 0) {
        let bundle = &bundles[start..];
        let read = if bundle.starts_with(COMPRESSED_MAGIC) { read_compressed } else { read_plain };
        bundles = &bundle[read(bundle, &mut images)?..];
    }
    Ok(images)
}

/// Adds a bundle's code objects to `images`, and returns its length.
fn read_plain<'a>(bundle: &'a [u8], images: &mut Vec<Image<'a>>) -> Result<usize, ObjectError> {
    let mut rest = bundle;
    let entries = entries(&mut rest, bundle.len() as u64)?;
    let mut length = bundle.len() - rest.len();
    for entry in entries {
        let range = entry.offset as usize..(entry.offset + entry.size) as usize;
        length = length.max(range.end);
        images.extend(entry.target_id().map(|id| Image::new(id, Storage::Plain(&bundle[range]))));
    }
    Ok(length)
}

/// As [`read_plain`].
fn read_compressed<'a>(bundle: &'a [u8], images: &mut Vec<Image<'a>>) -> Result<usize, ObjectError> {
    const VERSION: &str = "the compressed bundle's version";
    const METHOD: &str = "the compressed bundle's method";
    const TOTAL_SIZE: &str = "the compressed bundle's total size";
    const INFLATED_SIZE: &str = "the compressed bundle's uncompressed size";
    const DATA: &str = "the compressed bundle's data";

    let mut rest = &bundle[COMPRESSED_MAGIC.len()..];
    let version = integer(&mut rest, 2, VERSION)?;
    if !(1..=3).contains(&version) {
        return Err(ObjectError::damaged(VERSION, format!("it is {version}, and the known ones are 1 to 3")));
    }
    let compression = match integer(&mut rest, 2, METHOD)? {
        0 => Compression::Zlib,
        1 => Compression::Zstd,
        other => return Err(ObjectError::damaged(METHOD, format!("{other} is neither zlib (0) nor zstd (1)"))),
    };
    let width = if version == 3 { 8 } else { 4 };
    let total_size = (version > 1).then(|| integer(&mut rest, width, TOTAL_SIZE)).transpose()?;
    let inflated_size = integer(&mut rest, width, INFLATED_SIZE)?;
    integer(&mut rest, 8, "the compressed bundle's hash")?;

    let header_size = bundle.len() - rest.len();
    let stream = match total_size {
        Some(total) => {
            usize::try_from(total).ok().and_then(|total| bundle.get(header_size..total)).ok_or_else(|| {
                ObjectError::damaged(TOTAL_SIZE, format!("it claims {total} bytes, and {} are left", bundle.len()))
            })?
        }
        None => &rest[..compression.stream_length(rest, inflated_size).field(DATA)?],
    };
    if inflated_size > MAX_INFLATED_BUNDLE.min(stream.len() as u64 * MAX_COMPRESSION_RATIO) {
        let problem = format!("{} compressed bytes cannot hold the {inflated_size} that it claims", stream.len());
        return Err(ObjectError::damaged(INFLATED_SIZE, problem));
    }
    if let Ok(Some(actual)) = zstd::zstd_safe::get_frame_content_size(stream)
        && actual != inflated_size
    {
        return Err(ObjectError::damaged(INFLATED_SIZE, format!("it is {inflated_size}, but the data says {actual}")));
    }

    for entry in entries(&mut compression.reader(stream).field(DATA)?, inflated_size)? {
        let Some(target_id) = entry.target_id() else { continue };
        if entry.size > MAX_INFLATED_OBJECT {
            let problem = format!("{} bytes is over the limit of {MAX_INFLATED_OBJECT}", entry.size);
            return Err(ObjectError::damaged(format!("the size of bundle entry {}", entry.id), problem));
        }
        let storage = Storage::Compressed { compression, stream, offset: entry.offset, size: entry.size };
        images.push(Image::new(target_id, storage));
    }
    Ok(header_size + stream.len())
}

struct Entry {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`.
    id: String,
    offset: u64,
    size: u64,
}

impl Entry {
    /// `None` for the host's entry, which is empty.
    fn target_id(&self) -> Option<String> {
        let (_, target) = self.id.split_once("-amd-amdhsa-").filter(|_| self.size > 0)?;
        Some(target.trim_start_matches("unknown").trim_start_matches('-').to_owned())
    }
}

/// Reads a plain bundle's header. Every entry that it returns lies within `bundle_size`.
fn entries(reader: &mut dyn Read, bundle_size: u64) -> Result<Vec<Entry>, ObjectError> {
    const MAGIC: &str = "the bundle's magic string";
    if read_exactly(reader, PLAIN_MAGIC.len() as u64).field(MAGIC)? != PLAIN_MAGIC {
        return Err(ObjectError::damaged(MAGIC, "it is not __CLANG_OFFLOAD_BUNDLE__"));
    }
    let count = bounded(reader, MAX_ENTRIES, "the bundle's entry count")?;
    let entry = |_| {
        let offset = bounded(reader, bundle_size, "a bundle entry's offset")?;
        let size = bounded(reader, bundle_size - offset, "a bundle entry's size")?;
        let id_length = bounded(reader, MAX_ID_BYTES, "a bundle entry's id length")?;
        let id = read_exactly(reader, id_length).field("a bundle entry's id")?;
        Ok(Entry { id: String::from_utf8_lossy(&id).into_owned(), offset, size })
    };
    (0..count).map(entry).collect()
}

fn bounded(reader: &mut dyn Read, limit: u64, field: &str) -> Result<u64, ObjectError> {
    match integer(reader, 8, field)? {
        value if value <= limit => Ok(value),
        value => Err(ObjectError::damaged(field, format!("it is {value}, and can be at most {limit}"))),
    }
}

fn integer(reader: &mut dyn Read, width: u64, field: &str) -> Result<u64, ObjectError> {
    let bytes = read_exactly(reader, width).field(field)?;
    Ok(bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}
