//! Turns the packets that the program submits into those that the GPU gets.

use std::env;
use std::error::Error;
use std::sync::{Arc, Mutex};

use consan_trace::Launch;
use consan_trace::table::Coverage;
use consan_trace::wire::LaunchBlock;

use crate::device::Device;
use crate::drain::{Drain, Health, Recording};
use crate::hsa::HsaError;
use crate::hsa::abi::{Agent, Packet};
use crate::journal::Skip;
use crate::kernel::{self, KernelClone, KnownKernel, SelectedKernel, Shape};
use crate::loads::Load;
use crate::lock;
use crate::session::Session;
use crate::station::Station;

/// Where the counter of `grid.sync` lies in the structure at `hidden_multigrid_sync_arg`.
const GRID_SYNC_WORD: u64 = 32;

pub struct Queue {
    agent: Agent,
    is_cooperative: bool,
    health: Arc<Health>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Made for the first recorded dispatch.
    station: Option<Station>,
    /// The token of the last recorded dispatch, until some packet waits for it.
    unordered: Option<u32>,
    /// The token of the last recorded dispatch that a packet has waited for, until a gate covers it.
    ungated: Option<u32>,
    has_noted_stray: bool,
}

enum Treatment {
    Recorded(Packet),
    /// The runtime's kernels tell the program of progress too, by copying to host memory.
    OfRuntime,
    Unchanged,
}

/// A dispatch that is to be recorded.
#[derive(Clone, Copy)]
struct Dispatch<'a> {
    packet: &'a Packet,
    load: &'a Load,
    kernel: &'a SelectedKernel,
    clone: &'a KernelClone,
    device: &'a Device,
}

impl Queue {
    pub fn new(agent: Agent, is_cooperative: bool) -> Self {
        Self { agent, is_cooperative, health: Arc::default(), state: Mutex::default() }
    }

    pub fn mark_dead(&self) {
        self.health.mark_dead();
    }

    pub fn is_idle(&self) -> bool {
        self.health.is_idle()
    }

    /// Returns whether the drain thread has let go of the queue's memory.
    pub fn detach(&self, drain: &Drain) -> bool {
        self.mark_dead();
        lock(&self.state).station.is_none() || drain.salvage()
    }

    /// Never waits for a dispatch.
    pub fn replace(&self, session: &'static Session, packets: &[Packet]) -> Vec<Packet> {
        if self.health.is_dead() {
            return packets.to_vec();
        }
        let journal = &session.process.journal;
        let state = &mut *lock(&self.state);
        let mut replaced = Vec::with_capacity(packets.len() + 1);
        for packet in packets {
            if packet.waits_for_earlier() {
                state.ungated = state.unordered.take().or(state.ungated);
            }
            let treatment =
                if packet.is_dispatch() { self.treat(session, state, packet) } else { Ok(Treatment::Unchanged) };
            let treatment = treatment.inspect_err(|&skip| journal.count(skip)).unwrap_or(Treatment::Unchanged);
            if packet.has_completion() {
                journal.write_tally_if_due();
            }
            if let Treatment::Recorded(packet) = treatment {
                replaced.push(packet);
                continue;
            }
            if (packet.has_completion() || matches!(treatment, Treatment::OfRuntime))
                && let Some((token, station)) = state.ungated.take().zip(state.station.as_mut())
            {
                replaced.extend(station.gate(token).inspect_err(|error| journal.fail(error)));
            }
            replaced.push(*packet);
        }
        replaced
    }

    fn treat(&self, session: &'static Session, state: &mut State, packet: &Packet) -> Result<Treatment, Skip> {
        let process = session.process;
        let Some(load) = session.loads.containing(packet.kernel_object) else {
            if !std::mem::replace(&mut state.has_noted_stray, true) {
                let reason = "it is in no code object that the HSA runtime loaded";
                kernel::note_nameless(&process.journal, packet.kernel_object, String::new(), &reason);
            }
            return Err(Skip::NotRewritten);
        };
        let known = load.kernel(packet.kernel_object, || KnownKernel::identify(process, &load, packet.kernel_object));
        let kernel = match &*known {
            KnownKernel::OfRuntime => return Ok(Treatment::OfRuntime),
            KnownKernel::Skipped(skip) => return Err(*skip),
            KnownKernel::Selected(kernel) => kernel,
        };
        let mut launch = Launch {
            grid_threads: packet.grid_size,
            workgroup_size: packet.workgroup_size.map(u32::from),
            lds_bytes: packet.lds_bytes,
            is_cooperative: self.is_cooperative,
            selected_workgroups: process.request.workgroups.clone(),
            ..Launch::default()
        };
        process.selector.admit(&kernel.identity, &mut launch)?;
        if packet.lds_bytes == 0 && !process.request.checks_global {
            return Err(kernel.nothing_to_check(&process.journal));
        }
        if process.journal.has_stopped() {
            return Ok(Treatment::Unchanged);
        }

        let device =
            session.device(self.agent).map_err(|error| kernel.refuse(&process.journal, &error, Coverage::default()))?;
        let shape = Shape {
            workgroup_size: launch.workgroup_size.into_iter().fold(1, u32::saturating_mul).min(u16::MAX.into()),
            private_bytes: packet.private_bytes,
            is_cooperative: self.is_cooperative,
            has_layers: launch.grid()[2] > 1,
        };
        let clone = kernel.clone_for(session, &device, &load, shape)?;
        let dispatch = Dispatch { packet, load: &load, kernel, clone: &clone, device: &device };
        let recorded = self.record(session, state, &dispatch, launch);
        recorded
            .map(Treatment::Recorded)
            .map_err(|error| kernel.refuse(&process.journal, &error, clone.written.table().coverage))
    }

    fn record(
        &self,
        session: &'static Session,
        state: &mut State,
        dispatch: &Dispatch,
        mut launch: Launch,
    ) -> Result<Packet, Box<dyn Error>> {
        let Dispatch { packet, load, kernel, clone, device } = *dispatch;
        let process = session.process;
        let [columns, rows, _] = launch.grid();
        let station = self.station(session, device, &mut state.station)?;
        let (selection, last_selection_bit) = device.selection(&launch)?;
        let token = station.feed.next_token();
        let slot = station.slots.take(LaunchBlock {
            arguments: packet.arguments,
            selection,
            workgroups: [columns, rows],
            last_selection_bit,
            token,
            pool: station.pool_start,
            counter: station.counter.address(),
        })?;

        let label = process.request.label_variable.as_ref().and_then(env::var_os);
        launch.label = label.map(|label| label.to_string_lossy().into_owned());
        // Accesses just past the requested size still reach memory, and can race.
        launch.lds_bytes = launch.lds_bytes.checked_next_multiple_of(kernel.lds_block).unwrap_or(u32::MAX);
        launch.grid_sync_word = self.grid_sync_word(kernel, packet);
        let packer = process.journal.begin(&clone.written, launch).inspect_err(|_| slot.released.fire())?;
        station.feed.record(Recording {
            packer: Some(packer),
            kernel: clone.written.clone(),
            slot,
            programs_signal: packet.has_completion().then_some(packet.completion),
            waits_for_earlier: packet.waits_for_earlier(),
            counted_in: vec![load.in_flight.join()],
        });
        state.unordered = Some(token);

        let mut packet = *packet;
        packet.kernel_object = clone.code.kernel_object;
        packet.arguments = slot.block_address();
        packet.private_bytes = packet.private_bytes.max(clone.private_bytes);
        packet.completion = slot.event.handle();
        // The clone must see a launch block that is reused, and the host every chunk once the signal fires.
        packet.fence_system();
        Ok(packet)
    }

    fn station<'a>(
        &self,
        session: &'static Session,
        device: &Device,
        station: &'a mut Option<Station>,
    ) -> Result<&'a mut Station, HsaError> {
        match station {
            Some(station) => Ok(station),
            None => Ok(station.insert(Station::new(session, device, self.health.clone())?)),
        }
    }

    fn grid_sync_word(&self, kernel: &SelectedKernel, packet: &Packet) -> Option<u64> {
        let offset = kernel.metadata.multigrid_sync_offset.filter(|_| self.is_cooperative && packet.arguments != 0)?;
        // SAFETY: the host wrote the kernel's arguments, so it can read them, even where they are in device memory.
        let sync = unsafe { ((packet.arguments + u64::from(offset)) as *const u64).read_unaligned() };
        (sync != 0).then_some(sync.wrapping_add(GRID_SYNC_WORD))
    }
}
