//! The calls that load and unload code objects.

use std::ffi::c_char;
use std::ops::Range;

use super::allocations::log_other;
use crate::hsa::abi::{Agent, CodeObjectReader, Executable, LoadedCodeObject, SUCCESS, Status};
use crate::hsa::tables::Tables;
use crate::session::{self, Session, forward};

pub fn hook(tables: &mut Tables) {
    tables.core.hsa_executable_load_agent_code_object = load;
    tables.core.hsa_executable_load_code_object = load_legacy;
    tables.core.hsa_executable_destroy = destroy;
}

unsafe extern "C" fn load(
    executable: Executable,
    agent: Agent,
    reader: CodeObjectReader,
    options: *const c_char,
    result: *mut LoadedCodeObject,
) -> Status {
    let mut code = LoadedCodeObject::default();
    // SAFETY: these are the caller's arguments, and `result` is null or points to a handle.
    unsafe {
        let status = forward(|call| {
            (call.core.hsa_executable_load_agent_code_object)(executable, agent, reader, options, &mut code)
        });
        if status == SUCCESS {
            if let Some(result) = result.as_mut() {
                *result = code;
            }
            remember_load(executable, Some(code));
        }
        status
    }
}

unsafe extern "C" fn load_legacy(executable: Executable, agent: Agent, code: u64, options: *const c_char) -> Status {
    // SAFETY: these are the caller's arguments.
    unsafe {
        let status = forward(|call| (call.core.hsa_executable_load_code_object)(executable, agent, code, options));
        if status == SUCCESS {
            remember_load(executable, None);
        }
        status
    }
}

/// # Safety
/// The call that loaded the code must not have returned yet.
unsafe fn remember_load(executable: Executable, code: Option<LoadedCodeObject>) {
    session::with_current(|Session { context, .. }| match context.hsa.placement(executable, code) {
        Ok(placement) => {
            if context.process.request.scope.watches_host() {
                let Range { start, end } = placement.addresses;
                log_other(context.process, start, end - start);
            }
            // SAFETY: the program keeps the file's bytes until its call returns.
            context.loads.add(executable, &placement, unsafe { &*placement.file });
        }
        Err(error) => context.process.journal.fail(&error),
    });
}

unsafe extern "C" fn destroy(executable: Executable) -> Status {
    session::with_current(|session| session.context.unload(executable));
    // SAFETY: this is the caller's argument.
    forward(|call| unsafe { (call.core.hsa_executable_destroy)(executable) })
}
