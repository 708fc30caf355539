//! Turns the packets that the program submits into those that the GPU gets.

use std::error::Error;
use std::sync::Arc;
use std::{env, mem};

use consan_trace::host::Action;
use consan_trace::table::Coverage;
use consan_trace::wire::LaunchBlock;
use consan_trace::{Check, Launch, Note};

use super::arguments;
use super::callers::Caller;
use super::memory::QueueMemory;
use crate::code::{CloneShape, KernelClone, KnownKernel, Load, SelectedKernel, note_nameless};
use crate::context::Context;
use crate::device::Device;
use crate::drain::{Completion, QueueState, Recording};
use crate::hip::Launched;
use crate::hsa::HsaError;
use crate::hsa::abi::{Agent, SignalHandle};
use crate::hsa::packet::{KernelDispatchPacket, Packet, PacketKind};
use crate::journal::Skip;

pub struct PacketRewriter {
    context: &'static Context,
    agent: Agent,
    is_cooperative: bool,
    state: Arc<QueueState>,
    /// Made for the first recorded dispatch.
    memory: Option<QueueMemory>,
    /// The token of the last recorded dispatch, until some packet waits for it.
    unordered: Option<u32>,
    /// The token of the last recorded dispatch that a packet has waited for, until a gate covers it.
    ungated: Option<u32>,
    has_noted_stray: bool,
    has_noted_format: bool,
}

enum Treatment {
    /// With the completion signal that the drain thread will not complete, if there is one, and the dispatch's number.
    Recorded(Packet, Option<SignalHandle>, u64),
    /// The runtime's kernels tell the program of progress too, by copying to host memory.
    OfRuntime,
    Unchanged,
}

/// A dispatch that is to be recorded.
#[derive(Clone, Copy)]
struct Dispatch<'a> {
    packet: &'a KernelDispatchPacket,
    load: &'a Load,
    kernel: &'a SelectedKernel,
    clone: &'a KernelClone,
    device: &'a Device,
}

impl PacketRewriter {
    pub fn new(context: &'static Context, agent: Agent, is_cooperative: bool, state: Arc<QueueState>) -> Self {
        Self {
            context,
            agent,
            is_cooperative,
            state,
            memory: None,
            unordered: None,
            ungated: None,
            has_noted_stray: false,
            has_noted_format: false,
        }
    }

    pub fn has_memory(&self) -> bool {
        self.memory.is_some()
    }

    /// `caller` gives who launched the packet at a position.
    pub fn rewrite(&mut self, packets: &[Packet], caller: impl Fn(usize) -> Arc<Caller>) -> Vec<Packet> {
        let journal = &self.context.process.journal;
        let mut rewritten = Vec::with_capacity(packets.len() + 1);
        for (position, packet) in packets.iter().enumerate() {
            if packet.waits_for_earlier() {
                self.ungated = self.unordered.take().or(self.ungated);
            }
            let caller = caller(position);
            let treatment = match packet.kind() {
                PacketKind::Dispatch(dispatch) => self.treat(&dispatch, &caller),
                PacketKind::UnknownFormat(format) => Err(self.note_format(format)),
                PacketKind::Marker(_) | PacketKind::Other => Ok(Treatment::Unchanged),
            };
            caller.call.iter().for_each(|call| call.has_sent_packet());
            let treatment = treatment.inspect_err(|&skip| journal.count(skip)).unwrap_or(Treatment::Unchanged);
            let has_signal = packet.completion_signal().is_some();
            if has_signal {
                journal.write_tally_if_due();
            }
            match treatment {
                Treatment::Recorded(recorded, None, _) => rewritten.push(recorded),
                Treatment::Recorded(recorded, Some(signal), _) => {
                    self.ungated = self.unordered.take();
                    rewritten.push(recorded);
                    rewritten.extend(self.gate());
                    rewritten.push(Packet::barrier(SignalHandle::default(), signal).with_system_fences());
                }
                Treatment::Unchanged if !has_signal => rewritten.push(*packet),
                Treatment::Unchanged | Treatment::OfRuntime => {
                    rewritten.extend(self.gate());
                    rewritten.push(*packet);
                }
            }
        }
        rewritten
    }

    fn gate(&mut self) -> Option<Packet> {
        let (token, memory) = self.ungated.take().zip(self.memory.as_mut())?;
        memory.gate(token).inspect_err(|error| self.context.process.journal.fail(error)).ok()
    }

    fn note_format(&mut self, format: u8) -> Skip {
        if !mem::replace(&mut self.has_noted_format, true) {
            let sign = format!("the program sent packets of AMD's format {format}, which this consan does not know");
            self.context.process.journal.note(&Note::OutsideHook { sign });
        }
        Skip::NotRewritten
    }

    fn treat(&mut self, packet: &KernelDispatchPacket, caller: &Caller) -> Result<Treatment, Skip> {
        let (process, mut kernel) = (self.context.process, None);
        let treatment = self.treat_any(packet, caller, &mut kernel);
        let action = match treatment {
            _ if !process.request.scope.watches_host() => return treatment,
            Ok(Treatment::OfRuntime) => return treatment,
            Ok(Treatment::Recorded(_, _, number)) => Action::Dispatch(number),
            Err(Skip::NothingToCheck) => Action::Transfer { reads: None, writes: None },
            Ok(Treatment::Unchanged) | Err(_) => Action::Unknown,
        };
        match &caller.call {
            Some(call) => call.add(Launched { action, kernel, grid_threads: packet.grid_size }, process.log()),
            None => process.watcher.note_blindness(process.log()),
        }
        treatment
    }

    /// Leaves a selected kernel's name in `name`.
    fn treat_any(
        &mut self,
        packet: &KernelDispatchPacket,
        caller: &Caller,
        name: &mut Option<Arc<str>>,
    ) -> Result<Treatment, Skip> {
        let (context, process) = (self.context, self.context.process);
        let Some(load) = context.loads.containing(packet.kernel_object) else {
            if !mem::replace(&mut self.has_noted_stray, true) {
                let reason = "it is in no code object that the HSA runtime loaded";
                note_nameless(&process.journal, packet.kernel_object, String::new(), &reason);
            }
            return Err(Skip::NotRewritten);
        };
        let known = load.kernel(process, packet.kernel_object);
        let kernel = match &*known {
            KnownKernel::OfRuntime => return Ok(Treatment::OfRuntime),
            KnownKernel::Skipped(skip) => return Err(*skip),
            KnownKernel::Selected(kernel) => kernel,
        };
        *name = Some(kernel.identity.name.clone());
        let treatment = self.treat_selected(packet, caller, &load, kernel);
        process.drain.set_last_unrecorded(treatment.is_err().then(|| kernel.demangled.clone()));
        treatment
    }

    fn treat_selected(
        &mut self,
        packet: &KernelDispatchPacket,
        caller: &Caller,
        load: &Load,
        kernel: &SelectedKernel,
    ) -> Result<Treatment, Skip> {
        let (context, process) = (self.context, self.context.process);
        let mut launch = Launch {
            grid_threads: packet.grid_size,
            workgroup_size: packet.workgroup_size.map(u32::from),
            lds_bytes: packet.group_segment_size,
            is_cooperative: self.is_cooperative,
            selected_workgroups: process.request.workgroups.clone(),
            is_watched: caller.call.is_some(),
            ..Launch::default()
        };
        process.selector.admit(&kernel.identity, &mut launch)?;
        if packet.group_segment_size == 0 {
            kernel.launched_without_lds(&process.journal, &load.object);
            let scope = process.request.scope;
            if !scope.records_global() && ![Check::Bounds, Check::Barriers].iter().any(|&it| scope.checks.contains(it))
            {
                return Err(kernel.nothing_to_check(&process.journal));
            }
        }
        if self.state.is_damaged() {
            return Err(Skip::NotRewritten);
        }
        if process.journal.has_stopped() {
            return Ok(Treatment::Unchanged);
        }

        let device =
            context.device(self.agent).map_err(|error| kernel.refuse(&process.journal, &error, Coverage::default()))?;
        let shape = CloneShape {
            workgroup_size: launch.workgroup_size.into_iter().fold(1, u32::saturating_mul).min(u16::MAX.into()),
            private_bytes: packet.private_segment_size,
            is_cooperative: self.is_cooperative,
            has_layers: launch.grid()[2] > 1,
        };
        let clone = kernel.clone_for(process, &device, &load.object, shape)?;
        launch.stack = process.stacks.write(&caller.stack, &process.journal);
        let dispatch = Dispatch { packet, load, kernel, clone: &clone, device: &device };
        self.record(&dispatch, launch)
            .map_err(|error| kernel.refuse(&process.journal, &error, clone.written.table().coverage))
    }

    fn record(&mut self, dispatch: &Dispatch, mut launch: Launch) -> Result<Treatment, Box<dyn Error>> {
        let Dispatch { packet, load, kernel, clone, device } = *dispatch;
        let Context { hsa, process, .. } = self.context;
        let [columns, rows, _] = launch.grid();
        let label = process.request.label_variable.as_ref().and_then(env::var_os);
        launch.label = label.map(|label| label.to_string_lossy().into_owned());
        // Accesses just past the requested size still reach memory, and can race.
        launch.lds_bytes = launch.lds_bytes.checked_next_multiple_of(kernel.lds_block).unwrap_or(u32::MAX);
        launch.spare_lds_bytes = launch.lds_bytes - packet.group_segment_size;
        launch.grid_sync_word = self.is_cooperative.then(|| arguments::grid_sync_word(kernel, packet)).flatten();
        launch.device = Some(device.identity.clone());
        if process.request.scope.records_global() {
            launch.pointers = arguments::pointers(self.context, kernel, packet);
        }

        let memory = self.memory(device)?;
        let (selection, last_selection_bit) = device.selection(&launch)?;
        let token = memory.feed.next_token();
        let slot = memory.slots.take(LaunchBlock {
            arguments: packet.kernarg_address,
            selection,
            workgroups: [columns, rows],
            last_selection_bit,
            token,
            pool: memory.pool_start,
            counter: memory.counter.address(),
        })?;
        log::trace!("dispatch {} of `{}` has the token {token}", launch.index, kernel.identity.name);
        let dispatch = process.journal.begin(&clone.written, launch).inspect_err(|_| slot.released.fire())?;
        let (number, original) = (dispatch.number, Packet::from(*packet));
        // The host cannot change a signal in device memory atomically.
        let signal_on_device = original.completion_signal().filter(|signal| hsa.is_device_memory(signal.0));
        // SAFETY: the signal is taken out of the packet below, so nothing else completes it.
        let complete = |signal| -> Completion { Box::new(move |stand_in| unsafe { hsa.complete(signal, stand_in) }) };
        memory.feed.record(Recording {
            dispatch,
            slot,
            completion: original.completion_signal().filter(|_| signal_on_device.is_none()).map(complete),
            waits_for_earlier: original.waits_for_earlier(),
            counted_in: vec![load.in_flight.add()],
        });
        self.unordered = Some(token);

        let mut packet = *packet;
        packet.kernel_object = clone.code.kernel_object;
        packet.kernarg_address = slot.block_address();
        packet.private_segment_size = packet.private_segment_size.max(clone.private_bytes);
        packet.completion_signal = slot.event.handle();
        // The clone must see a launch block that is reused, and the host every chunk once the signal fires.
        Ok(Treatment::Recorded(Packet::from(packet).with_system_fences(), signal_on_device, number))
    }

    fn memory(&mut self, device: &Device) -> Result<&mut QueueMemory, HsaError> {
        match &mut self.memory {
            Some(memory) => Ok(memory),
            none => Ok(none.insert(QueueMemory::new(self.context, device, self.state.clone())?)),
        }
    }
}
