//! One code object of a file, not yet read.

use std::borrow::Cow;
use std::io::{self, Read};

use consan_isa::Target;

use super::error::{Field, ObjectError};

/// Of one code object that is stored compressed.
pub(super) const MAX_INFLATED_OBJECT: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub struct Image<'a> {
    /// Such as `gfx942:xnack-`.
    target_id: String,
    storage: Storage<'a>,
}

#[derive(Clone, Debug)]
pub(super) enum Storage<'a> {
    Plain(&'a [u8]),
    Compressed { compression: Compression, stream: &'a [u8], offset: u64, size: u64 },
}

impl<'a> Image<'a> {
    pub(super) fn new(target_id: String, storage: Storage<'a>) -> Self {
        Self { target_id, storage }
    }

    /// Such as `gfx942`, without features. It may not be a supported one.
    pub fn processor(&self) -> &str {
        self.target_id.split(':').next().unwrap_or_default()
    }

    /// Whether it loads only where XNACK is on.
    pub fn needs_xnack(&self) -> bool {
        self.target_id.contains(":xnack+")
    }

    pub fn target(&self) -> Result<Target, ObjectError> {
        Ok(self.processor().parse()?)
    }

    /// Of the code object, once decompressed.
    pub fn size(&self) -> u64 {
        match self.storage {
            Storage::Plain(bytes) => bytes.len() as u64,
            Storage::Compressed { size, .. } => size,
        }
    }

    /// The code object's bytes.
    pub fn load(&self) -> Result<Cow<'a, [u8]>, ObjectError> {
        match self.storage {
            Storage::Plain(bytes) => Ok(Cow::Borrowed(bytes)),
            Storage::Compressed { compression, stream, offset, size } => {
                let inflate = || {
                    let mut reader = compression.reader(stream)?;
                    io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
                    read_exactly(&mut reader, size)
                };
                inflate().map(Cow::Owned).field("the compressed code's data")
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Compression {
    Zlib,
    Zstd,
}

impl Compression {
    pub fn reader<'a>(self, stream: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stream)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(stream)?.single_frame()),
        })
    }

    /// How many of these bytes one stream takes, for the oldest header, which does not say.
    pub fn stream_length(self, bytes: &[u8], inflated_size: u64) -> io::Result<usize> {
        match self {
            Self::Zlib => {
                let mut reader = flate2::bufread::ZlibDecoder::new(bytes);
                io::copy(&mut reader.by_ref().take(inflated_size + 1), &mut io::sink())?;
                Ok(reader.total_in() as usize)
            }
            Self::Zstd => zstd::zstd_safe::find_frame_compressed_size(bytes)
                .map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code))),
        }
    }
}

/// Allocates as the bytes arrive, not as they were promised.
pub(super) fn read_exactly(reader: &mut dyn Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(size).read_to_end(&mut bytes)? as u64 == size {
        Ok(bytes)
    } else {
        Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short"))
    }
}
