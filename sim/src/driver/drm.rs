//! The graphics driver's answers.

use super::process::Process;
use super::request::{Request, array, refuse};
use super::system::Errno;
use crate::abi::drm::*;

pub const VERSION: (u32, u32) = (3, 57);

pub fn answer(process: &Process, request: Request) -> Result<(), Errno> {
    match request.number {
        DRM_IOCTL_VERSION => describe_driver(request.argument()?),
        DRM_IOCTL_AMDGPU_GEM_MMAP => {
            let args: &mut drm_amdgpu_gem_mmap = request.argument()?;
            // SAFETY: this is the form that the request comes in.
            args.addr_ptr = process.buffer_objects().file_offset(unsafe { args.handle }.into())?;
        }
        DRM_IOCTL_AMDGPU_GEM_VA => {
            let drm_amdgpu_gem_va { handle, operation, va_address, offset_in_bo, map_size, .. } =
                *request.argument()?;
            let mut objects = process.buffer_objects();
            let object = objects.get(handle.into())?;
            // SAFETY: the runtime has reserved the range.
            unsafe { object.change_mapping(&process.machine, operation, va_address, offset_in_bo, map_size) }?;
        }
        // A mapping is complete when its request returns, so nothing is ever left to wait for.
        DRM_IOCTL_SYNCOBJ_CREATE => request.argument::<drm_syncobj_create>()?.handle = 1,
        DRM_IOCTL_SYNCOBJ_DESTROY | DRM_IOCTL_SYNCOBJ_WAIT | DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT => {}
        number => return Err(refuse(&format!("request {number:#04x} of the graphics driver"))),
    }
    Ok(())
}

/// The caller asks once for the texts' lengths, and again with room for them.
fn describe_driver(args: &mut drm_version) {
    (args.version_major, args.version_minor, args.version_patchlevel) = (VERSION.0 as i32, VERSION.1 as i32, 0);
    for (address, length, text) in [
        (args.name, &mut args.name_len, "amdgpu"),
        (args.date, &mut args.date_len, "0"),
        (args.desc, &mut args.desc_len, "consan software GPU"),
    ] {
        // SAFETY: the request gives this array.
        unsafe { array::<u8>(address, *length) }.iter_mut().zip(text.bytes()).for_each(|(to, from)| *to = from);
        *length = text.len() as u64;
    }
}
