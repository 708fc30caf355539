//! ROCm's kpack archives, into which its split packages move the GPU code of their libraries.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{Field, ObjectError};
use super::image::{Compression, Image, MAX_INFLATED_OBJECT, Storage};

const MAGIC: &[u8] = b"KPAK";
const VERSION: u32 = 1;
const CONTENTS: &str = "the kpack archive's table of contents";

/// What a library holds in place of its GPU code.
#[derive(Clone, Debug, Deserialize)]
pub struct KpackReference {
    /// The library's name in the archives.
    #[serde(rename = "kernel_name")]
    pub owner: String,
    /// From the library's folder. [`Self::ANY_TARGET`] may stand for part of each.
    #[serde(rename = "kpack_search_paths")]
    pub paths: Vec<String>,
}

impl KpackReference {
    pub const ANY_TARGET: &str = "@GFXARCH@";

    pub(super) fn parse(section: &[u8]) -> Result<Self, ObjectError> {
        message(section).field("the .rocm_kpack_ref section")
    }

    /// This library's share of an archive.
    pub fn images<'a>(&self, archive: &'a [u8]) -> Result<Vec<Image<'a>>, ObjectError> {
        images(archive, |key| key.rsplit_once('#').map_or(key, |(owner, _)| owner) == self.owner)
    }
}

#[derive(Deserialize)]
struct Contents {
    compression_scheme: String,
    /// By `OWNER#NUMBER`, and then by target.
    toc: BTreeMap<String, BTreeMap<String, Entry>>,
    #[serde(default)]
    blobs: Vec<Blob>,
    #[serde(default)]
    zstd_offset: usize,
}

#[derive(Deserialize)]
struct Entry {
    ordinal: usize,
    original_size: u64,
}

#[derive(Deserialize)]
struct Blob {
    offset: usize,
    size: usize,
}

pub(super) fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

pub(super) fn images(archive: &[u8], is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Image<'_>>, ObjectError> {
    let contents = contents(archive)?;
    let is_compressed = match contents.compression_scheme.as_str() {
        "none" => false,
        "zstd-per-kernel" => true,
        other => return Err(ObjectError::damaged("the kpack archive's compression", format!("`{other}` is unknown"))),
    };
    let blobs = if is_compressed {
        archive.get(contents.zstd_offset..).and_then(frames)
    } else {
        contents.blobs.iter().map(|blob| archive.get(blob.offset..)?.get(..blob.size)).collect()
    };
    let blobs = blobs.ok_or("a code object lies outside the file").field(CONTENTS)?;
    let image = |(target_id, entry): (String, Entry)| {
        let stream = *blobs.get(entry.ordinal).ok_or("an entry's ordinal names no code object").field(CONTENTS)?;
        let storage = match entry.original_size {
            _ if !is_compressed => Storage::Plain(stream),
            size @ ..=MAX_INFLATED_OBJECT => {
                Storage::Compressed { compression: Compression::Zstd, stream, offset: 0, size }
            }
            size => {
                return Err(ObjectError::damaged(
                    CONTENTS,
                    format!("{size} bytes is over the limit of {MAX_INFLATED_OBJECT}"),
                ));
            }
        };
        Ok(Image::new(target_id, storage))
    };
    contents.toc.into_iter().filter(|(key, _)| is_wanted(key)).flat_map(|(_, by_target)| by_target).map(image).collect()
}

fn contents(archive: &[u8]) -> Result<Contents, ObjectError> {
    const HEADER: &str = "the kpack archive's header";
    let header = archive.strip_prefix(MAGIC).ok_or("it does not start with KPAK").field(HEADER)?;
    let fields = header.split_first_chunk().and_then(|(version, rest)| Some((*version, *rest.first_chunk()?)));
    let (version, offset) = fields.ok_or("it is cut short").field(HEADER)?;
    if u32::from_le_bytes(version) != VERSION {
        let problem = format!("its version is {}, and the known one is {VERSION}", u32::from_le_bytes(version));
        return Err(ObjectError::damaged(HEADER, problem));
    }
    message(archive.get(u64::from_le_bytes(offset) as usize..).unwrap_or_default()).field(CONTENTS)
}

/// A count, and then each frame after its length.
fn frames(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let number = |bytes: &mut &[u8]| Some(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize);
    (0..number(&mut bytes)?).map(|_| number(&mut bytes).and_then(|length| bytes.split_off(..length))).collect()
}

fn message<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(16);
    T::deserialize(&mut reader)
}
