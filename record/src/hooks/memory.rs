//! The call by which HIP announces managed memory, of which the runtime itself keeps no account.

use std::ffi::c_void;

use crate::hsa::abi::{SUCCESS, Status};
use crate::hsa::tables::Tables;
use crate::session::{self, forward};

pub fn hook(tables: &mut Tables) {
    tables.amd.hsa_amd_svm_attributes_set = set_attributes;
}

unsafe extern "C" fn set_attributes(start: u64, bytes: u64, attributes: *mut c_void, count: usize) -> Status {
    // SAFETY: these are the caller's arguments.
    let status = forward(|call| unsafe { (call.amd.hsa_amd_svm_attributes_set)(start, bytes, attributes, count) });
    if status == SUCCESS {
        session::with_current(|session| session.context.add_managed_memory(start..start + bytes));
    }
    status
}
