//! The stand-in for the kernel driver and libdrm: what the ROCm runtime sees of the device.

mod allocations;
mod drm;
mod events;
mod interpose;
mod ioctl;
mod symbols;
mod topology;
mod waiting;

pub use allocations::Allocations;
pub use events::Events;
pub use symbols::kernel_name;

/// The driver's name for the GPU, in the topology and in ioctls.
const GPU_ID: u32 = 0x5a11;

/// A failed request's `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Errno(i32);

impl Errno {
    const INVALID: Self = Self(libc::EINVAL);
    const NO_MEMORY: Self = Self(libc::ENOMEM);
}
