//! The stand-in for the kernel's drivers and libdrm: what the ROCm runtime sees of the GPUs.
//!
//! Each module uses only those before it:
//!
//! - [`system`] has the few system calls, and [`request`] the form of an `ioctl`.
//! - [`topology`] describes the machine, and [`sysfs`] puts that in files.
//! - [`shared_buffer`] is memory that several mappings or processes can have.
//! - [`machine`] holds the GPUs and the scheduler.
//! - [`allocations`] and [`buffer_objects`] are the memory of the compute driver and of the graphics driver.
//! - [`process`] is all of that for this process, and [`device_file`] the descriptors that lead to it.
//! - [`exit`] holds back the end of the process until the runtime is idle.
//! - [`kfd`] and [`drm`] answer the two drivers' requests.
//! - [`libc_calls`], [`libdrm_calls`] and [`signal_wait`] are the functions that this library replaces.

mod allocations;
mod buffer_objects;
mod device_file;
mod drm;
mod exit;
mod kfd;
mod libc_calls;
mod libdrm_calls;
mod machine;
mod process;
mod request;
mod shared_buffer;
mod signal_wait;
mod sysfs;
mod system;
mod topology;
