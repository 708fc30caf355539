//! The runtime's interface for tools.

use std::ffi::c_void;
use std::{env, ptr};

use consan_trace::host::Effect;

use super::{allocations, executables, hip, memory, queues, reservations};
use crate::context::Context;
use crate::fatal_signals;
use crate::hsa::abi::{ERROR, Event, FATAL_EVENTS, MEMORY_FAULT, Status};
use crate::hsa::tables::HsaApiTable;
use crate::hsa::{Hsa, HsaError};
use crate::process::{self, Process};
use crate::session::{self, Session};
use crate::support::catch_panic;

/// By this the runtime finds the preloaded library, if the program has taken it out of `HSA_TOOLS_LIB`.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 0;

/// With this, HIP rings the hardware's doorbell itself, which no interceptor hears.
const DIRECT_DOORBELL: &str = "DEBUG_CLR_DIRECT_DOORBELL";

/// Called inside `hsa_init`, and again if the program shuts the runtime down and starts it anew.
#[unsafe(export_name = "OnLoad")]
unsafe extern "C" fn on_load(table: *mut HsaApiTable, _version: u64, _failures: u64, _names: *const c_void) -> bool {
    // SAFETY: the runtime passes its table, which nothing else uses during this call.
    let table = unsafe { &mut *table };
    catch_panic(|| {
        let process = process::start()?;
        fatal_signals::salvage_before_death();
        // The command has removed it, so the program has set it, and HIP has read it by now.
        if env::var_os(DIRECT_DOORBELL).is_some_and(|value| !["", "0", "false"].map(Into::into).contains(&value)) {
            process.journal.fail(&format!("the program sets {DIRECT_DOORBELL}, which hides its kernels from consan"));
            return None;
        }
        install(table, process).inspect_err(|error| process.journal.fail(error)).ok()
    })
    .is_ok_and(|installed| installed.is_some())
}

fn install(table: &mut HsaApiTable, process: &'static Process) -> Result<(), HsaError> {
    let mut tables = table.read()?;
    let hsa = &Session::start(Context::new(Hsa::new(tables)?, process)).context.hsa;
    // SAFETY: the handler needs no data.
    let status = unsafe { (tables.amd.hsa_amd_register_system_event_handler)(on_event, ptr::null_mut()) };
    hsa.check("report faults", status)?;
    executables::hook(&mut tables);
    memory::hook(&mut tables);
    queues::hook(&mut tables);
    reservations::hook(&mut tables);
    if process.request.scope.watches_host() {
        allocations::hook(&mut tables);
        hip::hook(process);
    }
    // SAFETY: the tables were read from there, and `hsa_init` has not returned.
    unsafe { table.write(&tables) };
    process.journal.announce_hook();
    log::info!("the runtime is hooked, and has {} GPUs", hsa.gpus.len());
    Ok(())
}

/// Some runtimes already refuse every call here. The pools are still mapped, but not for long.
#[unsafe(export_name = "OnUnload")]
extern "C" fn on_unload() {
    session::with_current(Session::end);
}

/// Declines every event, so the runtime goes on as it would without the hook.
unsafe extern "C" fn on_event(event: *const Event, _data: *mut c_void) -> Status {
    // SAFETY: the runtime passes an event.
    let Event { event_type: kind, virtual_address: address, .. } = unsafe { *event };
    if let Some((_, cause)) = FATAL_EVENTS.iter().find(|&&(fatal, _)| fatal == kind) {
        session::with_current(|session| {
            let process = session.context.process;
            if kind == MEMORY_FAULT && process.request.scope.watches_host() {
                process.log().write_unasked(Effect::Fault { address });
            }
            session.mark_queues_dead();
            process.salvage_after_fault(cause);
        });
    }
    ERROR
}
