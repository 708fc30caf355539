//! Memory that can be mapped at several addresses, and in several processes.
//!
//! It is a file in memory, whose descriptors stand in for those of a DMA buffer. So, as on hardware, it lasts as long
//! as any process has a descriptor or a mapping. A description follows the contents.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};

use super::request::refuse;
use super::system::{self, Errno, PAGE_BYTES, READ_WRITE};
use crate::abi::drm::amdgpu_bo_metadata;
use crate::abi::kfd::KFD_IOC_ALLOC_MEM_FLAGS_VRAM;

// The parts of the description, by their distance from the end of the contents.
const IDENTITY: u64 = 0;
const METADATA_WORDS: u64 = 64;
const METADATA_SIZE: u64 = 512;
const IPC_FLAGS: u64 = 516;

/// The first word of the identity. The GPU and the flags follow.
const MAGIC: u32 = u32::from_le_bytes(*b"cnsn");

pub struct SharedBuffer {
    file: File,
    pub bytes: u64,
    /// The index of the GPU that allocated it.
    pub gpu: usize,
    /// Those of its allocation.
    pub flags: u32,
}

impl SharedBuffer {
    pub fn new(bytes: u64, gpu: usize, flags: u32) -> Result<Self, Errno> {
        let file = system::duplicate_to_keep(&system::memory_file(c"consan-buffer")?)?;
        file.set_len(bytes + PAGE_BYTES)?;
        let buffer = Self { file, bytes, gpu, flags };
        buffer.describe(IDENTITY, [MAGIC, gpu as u32, flags])?;
        Ok(buffer)
    }

    pub fn from_descriptor(descriptor: &impl AsRawFd) -> Result<Self, Errno> {
        let file = system::duplicate_to_keep(descriptor)?;
        let buffer = Self { bytes: file.metadata()?.len().saturating_sub(PAGE_BYTES), file, gpu: 0, flags: 0 };
        match buffer.description::<[u32; 3]>(IDENTITY) {
            Ok([MAGIC, gpu, flags]) => Ok(Self { gpu: gpu as usize, flags, ..buffer }),
            _ => Err(refuse("a buffer of another driver")),
        }
    }

    /// The caller's to close.
    pub fn new_descriptor(&self) -> Result<c_int, Errno> {
        Ok(self.file.try_clone()?.into_raw_fd())
    }

    /// A name by which other processes can open it while this one has it. `flags` are the runtime's, for them.
    pub fn ipc_handle(&self, flags: u32) -> Result<[u32; 4], Errno> {
        self.describe(IPC_FLAGS, flags)?;
        let inode = self.file.metadata()?.ino();
        Ok([std::process::id(), self.file.as_raw_fd() as u32, inode as u32, (inode >> 32) as u32])
    }

    pub fn from_ipc_handle([process, descriptor, low, high]: [u32; 4]) -> Result<(Self, u32), Errno> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        // Once the buffer is freed, the descriptor may be any other file's.
        if std::fs::metadata(&path)?.ino() != u64::from(high) << 32 | u64::from(low) {
            return Err(Errno::INVALID);
        }
        let buffer = Self::from_descriptor(&File::options().read(true).write(true).open(path)?)?;
        buffer.description(IPC_FLAGS).map(|flags| (buffer, flags))
    }

    pub fn is_host(&self) -> bool {
        self.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM == 0
    }

    /// `placement` is `MAP_FIXED` or nothing.
    ///
    /// # Safety
    ///
    /// With `MAP_FIXED`, the range is the caller's to replace.
    pub unsafe fn map(&self, at: u64, offset: u64, bytes: u64, placement: c_int) -> Result<u64, Errno> {
        offset.checked_add(bytes).filter(|end| *end <= self.bytes).ok_or(Errno::INVALID)?;
        // SAFETY: as the caller promises.
        unsafe { system::mmap(at, bytes, READ_WRITE, libc::MAP_SHARED | placement, self.file.as_raw_fd(), offset) }
    }

    /// Takes the contents of private memory, and its place.
    ///
    /// # Safety
    ///
    /// The buffer's size is readable at the address, is the caller's to replace, and is not being written.
    pub unsafe fn replace(&self, address: u64) -> Result<(), Errno> {
        const STEP: usize = 64 << 10;
        static ZEROS: [u8; STEP] = [0; STEP];
        // SAFETY: as the caller promises.
        let contents = unsafe { std::slice::from_raw_parts(address as *const u8, self.bytes as usize) };
        // What was never touched goes on taking no room.
        for (offset, part) in (0..).step_by(STEP).zip(contents.chunks(STEP)) {
            if *part != ZEROS[..part.len()] {
                self.file.write_all_at(part, offset)?;
            }
        }
        // SAFETY: as the caller promises.
        unsafe { self.map(address, 0, self.bytes, libc::MAP_FIXED) }.map(drop)
    }

    /// By this the runtime tells a live IPC handle from one whose memory has been freed. Tiling has no meaning here.
    pub fn metadata(&self) -> Result<amdgpu_bo_metadata, Errno> {
        let (size_metadata, umd_metadata) = (self.description(METADATA_SIZE)?, self.description(METADATA_WORDS)?);
        Ok(amdgpu_bo_metadata { flags: 0, tiling_info: 0, size_metadata, umd_metadata })
    }

    pub fn set_metadata(&self, metadata: &amdgpu_bo_metadata) -> Result<(), Errno> {
        self.describe(METADATA_WORDS, metadata.umd_metadata)?;
        self.describe(METADATA_SIZE, metadata.size_metadata)
    }

    fn describe(&self, part: u64, value: impl bytemuck::Pod) -> Result<(), Errno> {
        Ok(self.file.write_all_at(bytemuck::bytes_of(&value), self.bytes + part)?)
    }

    fn description<T: bytemuck::Pod>(&self, part: u64) -> Result<T, Errno> {
        let mut value = T::zeroed();
        self.file.read_exact_at(bytemuck::bytes_of_mut(&mut value), self.bytes + part)?;
        Ok(value)
    }
}
