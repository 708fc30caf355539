//! Chooses the stored form of each frame's content by the file's version.

use super::convert::{Load, Store};
use super::{positional, v1, v2};
use crate::model::footprint::Footprint;
use crate::model::host::HostCall;
use crate::model::metadata::{CallStack, DispatchBegin, DispatchEnd, LoadedKernel, Note, Omitted, Process};

/// The version that is written. It is apart from the tool's.
pub const VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

impl Version {
    pub fn numbered(number: u32) -> Option<Self> {
        match number {
            1 => Some(Self::One),
            2 => Some(Self::Two),
            _ => None,
        }
    }
}

/// What a frame other than a block holds.
pub trait Metadata: Sized {
    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8], version: Version) -> Option<Self>;
}

macro_rules! metadata {
    ($($working:ty: $one:ty, $two:ty;)*) => {$(
        impl Metadata for $working {
            fn encode(&self) -> Vec<u8> {
                v2::encode(&<$two>::store(self))
            }

            fn decode(bytes: &[u8], version: Version) -> Option<Self> {
                match version {
                    Version::One => positional::decode(bytes).map(<$one>::load),
                    Version::Two => v2::decode(bytes).map(<$two>::load),
                }
            }
        }
    )*};
}

metadata! {
    Process: v1::Process, v2::Process;
    LoadedKernel: v1::LoadedKernel, v2::LoadedKernel;
    DispatchBegin: v1::DispatchBegin, v2::DispatchBegin;
    DispatchEnd: v1::DispatchEnd, v2::DispatchEnd;
    Note: v1::Note, v2::Note;
    // Version 1 has no such frames.
    CallStack: v2::CallStack, v2::CallStack;
    Omitted: v2::Omitted, v2::Omitted;
    HostCall: v2::HostCall, v2::HostCall;
    Footprint: v2::Footprint, v2::Footprint;
    String: String, String;
}
