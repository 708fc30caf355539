//! A straight run of instructions.

use std::sync::atomic::{AtomicPtr, Ordering};

use consan_isa::{Class, Condition, Descriptor, Flow as Control, Inst, MemoryKind};

use super::action::Action;
use super::instruction;
use super::vector_mode::VectorMode;
use crate::address_space::AddressSpace;
use crate::device::Device;
use crate::handler::{Flow, Handler, Setup};
use crate::operand::{scalar_destination, scalar_source};
use crate::registers::JUMP_TARGET;
use crate::stop::Stop;
use crate::strict;

pub const MAX_INSTRUCTION_BYTES: usize = 16;
const MAX_BLOCK_BYTES: usize = 2048;
/// What an instruction that may be polling costs, so that a wave that spins soon gives way.
const POLL_COST: i64 = 64;
const MATRIX_COST: i64 = 32;

/// A remembered way to a block.
pub struct Link(AtomicPtr<Block>);

impl Link {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn set(&self, block: &Block) {
        self.0.store(std::ptr::from_ref(block).cast_mut(), Ordering::Release);
    }

    /// # Safety
    ///
    /// The block that was set is still alive.
    #[inline(always)]
    pub unsafe fn get(&self) -> Option<&Block> {
        // SAFETY: as the caller promises.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }
}

#[derive(Clone, Copy)]
pub enum Exit {
    Jump {
        target: u64,
    },
    Branch {
        condition: Condition,
        target: u64,
    },
    /// To the address in this pair of scalars.
    Computed {
        pointer: u8,
    },
    ChangesMode,
    End,
}

pub struct Block {
    pub address: u64,
    pub end: u64,
    pub mode: VectorMode,
    /// Instructions that do nothing here have none.
    pub actions: Vec<Action>,
    pub exit: Exit,
    /// The instruction that transfers control, if the block ends with one.
    pub exit_address: Option<u64>,
    pub taken: Link,
    pub fallthrough: Link,
    pub instructions: u64,
    /// What the block takes from a wave's turn.
    pub cost: i64,
    /// Where each action's instruction lies in `code`.
    offsets: Vec<u16>,
    code: Vec<u8>,
}

impl Block {
    /// What cannot run becomes a handler that stops the wave, since no wave may ever get that far.
    pub fn compile(device: &Device, descriptor: &Descriptor, setup: &Setup, address: u64, mode: VectorMode) -> Self {
        let mut block = Self {
            address,
            end: address,
            mode,
            actions: Vec::new(),
            exit: Exit::End,
            exit_address: None,
            taken: Link::new(),
            fallthrough: Link::new(),
            instructions: 0,
            cost: 0,
            offsets: Vec::new(),
            code: Vec::new(),
        };
        let mut buffer = [0; MAX_BLOCK_BYTES + MAX_INSTRUCTION_BYTES];
        let code = device.address_space.read(address, &mut buffer);
        let mut offset = 0;
        block.exit = loop {
            match block.append(device, descriptor, setup, &code[offset..]) {
                Ok(Some(exit)) => break exit,
                Ok(None) => offset = (block.end - address) as usize,
                Err(stop) => {
                    block.push(address + offset as u64, Action::call(Box::new(move |wave| wave.fail(stop.clone()))));
                    block.end = address + code.len().min(offset + MAX_INSTRUCTION_BYTES) as u64;
                    break Exit::End;
                }
            }
            if offset >= MAX_BLOCK_BYTES {
                break Exit::Jump { target: block.end };
            }
        };
        block.code = code[..(block.end - address) as usize].to_vec();
        block
    }

    fn push(&mut self, address: u64, action: Action) {
        self.offsets.push((address - self.address) as u16);
        self.actions.push(action);
    }

    /// Adds the instruction at the start of `code`, and gives the exit if it is the last.
    fn append(
        &mut self,
        device: &Device,
        descriptor: &Descriptor,
        setup: &Setup,
        code: &[u8],
    ) -> Result<Option<Exit>, Stop> {
        let address = self.end;
        if code.is_empty() {
            return Err(Stop::BadAddress(address));
        }
        let inst = consan_isa::decode(setup.target, descriptor.wave_size, code).map_err(Stop::Undecodable)?;
        self.end += u64::from(inst.size);
        self.instructions += 1;
        self.cost += cost(&inst);
        let Some(inst) = self.mode.apply(inst) else { return Ok(None) };
        instruction::check_registers(&inst, descriptor)?;

        let (handler, exit) = match self.transfer(&inst, address)? {
            Some((handler, exit)) => (handler, Some(exit)),
            None => (instruction::compile(&inst, setup, address)?, None),
        };
        self.exit_address = exit.map(|_| address);
        let mut action = handler.map(|handler| Action::new(&inst, setup, handler));
        if device.config.is_strict {
            action = strict::guard(&inst, setup, address, action.map(Action::into_handler)).map(Action::call);
        }
        if let Some(action) = action {
            self.push(address, action);
        }
        let lets_others_in = device.config.interleaves_finely() && inst.class().is_vector_memory();
        Ok(exit
            .or(self.mode.may_change_at(&inst).then_some(Exit::ChangesMode))
            .or(lets_others_in.then_some(Exit::Jump { target: self.end })))
    }

    /// The exit of an instruction that transfers control, and what it does before it.
    fn transfer(&self, inst: &Inst, address: u64) -> Result<Option<(Option<Handler>, Exit)>, Stop> {
        let relative = |displacement: i32| address.wrapping_add_signed(displacement.into());
        let call = |link, pointer: u8| -> Result<Option<Handler>, Stop> {
            let (link, next) = (scalar_destination(&link).ok_or(Stop::Unsupported)?, self.end);
            Ok(Some(Box::new(move |wave| {
                // The link may replace the target.
                wave.registers.set_pair(JUMP_TARGET, wave.registers.pair(pointer));
                wave.registers.set_pair(link, next);
                Flow::Next
            })))
        };
        Ok(Some(match inst.flow() {
            Control::Branch { displacement } => (None, Exit::Jump { target: relative(displacement) }),
            Control::ConditionalBranch { condition, displacement } => {
                (None, Exit::Branch { condition, target: relative(displacement) })
            }
            Control::Call { link, displacement } => {
                (call(link, JUMP_TARGET)?, Exit::Jump { target: relative(displacement) })
            }
            Control::IndirectCall { link, target } => {
                (call(link, scalar_source(&target).ok_or(Stop::Unsupported)?)?, Exit::Computed { pointer: JUMP_TARGET })
            }
            Control::IndirectJump { target } => {
                (None, Exit::Computed { pointer: scalar_source(&target).ok_or(Stop::Unsupported)? })
            }
            Control::End => (None, Exit::End),
            _ => return Ok(None),
        }))
    }

    pub fn address_of(&self, step: usize) -> u64 {
        self.address + u64::from(self.offsets.get(step).or(self.offsets.last()).copied().unwrap_or(0))
    }

    pub fn matches_memory(&self, memory: &AddressSpace) -> bool {
        let mut buffer = [0; MAX_BLOCK_BYTES + MAX_INSTRUCTION_BYTES];
        memory.read(self.address, &mut buffer[..self.code.len().max(1)]) == self.code
    }
}

fn cost(inst: &Inst) -> i64 {
    match inst.memory().map(|memory| (memory.kind, memory.cache)) {
        Some((MemoryKind::Load, cache)) if cache.intersects(inst.target.facts().coherence_bits) => POLL_COST,
        Some((MemoryKind::Atomic(atomic), _)) if atomic.returns => POLL_COST,
        _ if inst.class() == Class::Matrix => MATRIX_COST,
        _ => 1,
    }
}
