//! Kernels, whose code is compiled to blocks of handlers as waves first reach it.

mod action;
mod block;
mod instruction;
#[cfg(test)]
mod tests;
mod vector_mode;

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use block::{Block, Exit, Link};
use consan_isa::{Condition, Descriptor, Inst, SgprLayout};
use rustc_hash::FxHashMap;
use vector_mode::VectorMode;

use crate::device::Device;
use crate::handler::{Flow, Setup};
use crate::registers::{EXEC, SCC, VCC};
use crate::stop::Stop;
use crate::sync::Unpoisoned;
use crate::wave::Wave;

/// Before this offset, a kernel with preloaded arguments loads them itself, for firmware that does not.
const PRELOADED_ENTRY: u64 = 256;
const RECENT_BLOCKS: usize = 256;
const INSTRUCTIONS_PAST_FAULT: i64 = 1024;

/// Kernels by the addresses of their descriptors.
#[derive(Default)]
pub struct KernelCache {
    /// Each with the generation in which it last matched the memory that it came from.
    kernels: FxHashMap<u64, (Arc<Kernel>, u64)>,
    generation: u64,
}

impl KernelCache {
    /// Code has been loaded, perhaps where other code was.
    pub fn suspect_all(&mut self) {
        self.generation += 1;
    }

    pub fn get(&mut self, device: &Device, address: u64) -> Result<Arc<Kernel>, Stop> {
        let bytes = device.address_space.read_value(address).ok_or(Stop::BadAddress(address))?;
        if let Some((kernel, checked)) = self.kernels.get_mut(&address)
            && kernel.descriptor_bytes == bytes
            && (*checked == self.generation || kernel.matches_memory(device))
        {
            *checked = self.generation;
            return Ok(Arc::clone(kernel));
        }
        let kernel = Arc::new(Kernel::new(device, address, bytes)?);
        self.kernels.insert(address, (Arc::clone(&kernel), self.generation));
        Ok(kernel)
    }
}

/// Why [`Kernel::run`] returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    Preempted,
    Sleep,
    Barrier,
    End,
    Stop,
}

/// A wave's program counter.
#[derive(Clone, Copy, Hash)]
pub struct Cursor {
    kernel: u64,
    block: NonNull<Block>,
    step: usize,
}

// SAFETY: the pointer is only followed by the kernel that owns the block, and blocks are `Sync`.
unsafe impl Send for Cursor {}

pub struct Kernel {
    pub descriptor: Descriptor,
    pub inputs: SgprLayout,
    pub setup: Setup,
    pub entry: u64,
    pub is_of_runtime: OnceLock<bool>,
    descriptor_bytes: [u8; Descriptor::SIZE],
    /// No other kernel ever has this one.
    id: u64,
    /// Only ever added to, so a block lives as long as its kernel.
    blocks: Mutex<FxHashMap<(u64, VectorMode), Arc<Block>>>,
    /// Spares computed jumps the lock.
    recent: [Link; RECENT_BLOCKS],
}

impl Kernel {
    fn new(device: &Device, address: u64, descriptor_bytes: [u8; Descriptor::SIZE]) -> Result<Self, Stop> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let target = device.config.target;
        let descriptor = Descriptor::parse(target, &descriptor_bytes).map_err(Stop::BadDescriptor)?;
        Ok(Self {
            descriptor,
            inputs: descriptor.sgpr_layout(),
            setup: Setup {
                target,
                lanes: descriptor.wave_size.lanes() as usize,
                accum_offset: descriptor.accum_offset.unwrap_or(0),
                rows: descriptor.vgprs,
                initial_mode: descriptor.initial_mode(),
            },
            entry: address.wrapping_add_signed(descriptor.entry_offset),
            is_of_runtime: OnceLock::new(),
            descriptor_bytes,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            blocks: Mutex::default(),
            recent: [const { Link::new() }; RECENT_BLOCKS],
        })
    }

    fn matches_memory(&self, device: &Device) -> bool {
        self.blocks.lock().unpoisoned().values().all(|block| block.matches_memory(&device.address_space))
    }

    pub fn start(&self, device: &Device) -> Cursor {
        let skipped = if self.descriptor.preload_words == 0 { 0 } else { PRELOADED_ENTRY };
        self.cursor(self.find(device, self.entry.wrapping_add(skipped), VectorMode::PLAIN), 0)
    }

    fn cursor(&self, block: &Block, step: usize) -> Cursor {
        Cursor { kernel: self.id, block: block.into(), step }
    }

    fn block_of(&self, cursor: &Cursor) -> &Block {
        assert_eq!(cursor.kernel, self.id);
        // SAFETY: the block is one of this kernel's.
        unsafe { cursor.block.as_ref() }
    }

    fn find(&self, device: &Device, address: u64, mode: VectorMode) -> &Block {
        let link = &self.recent[(address as usize / 4 + mode.hash()) % RECENT_BLOCKS];
        // SAFETY: only `connect` sets links, to this kernel's blocks.
        match unsafe { link.get() } {
            Some(block) if (block.address, block.mode) == (address, mode) => block,
            _ => self.connect(device, link, address, mode),
        }
    }

    #[inline(always)]
    fn follow<'a>(&'a self, device: &Device, link: &'a Link, address: u64, mode: VectorMode) -> &'a Block {
        // SAFETY: as in `find`.
        unsafe { link.get() }.unwrap_or_else(|| self.connect(device, link, address, mode))
    }

    #[cold]
    fn connect(&self, device: &Device, link: &Link, address: u64, mode: VectorMode) -> &Block {
        let mut blocks = self.blocks.lock().unpoisoned();
        let compile = || Arc::new(Block::compile(device, &self.descriptor, &self.setup, address, mode));
        let block = Arc::as_ptr(blocks.entry((address, mode)).or_insert_with(compile));
        // SAFETY: the block lives as long as `self`.
        let block = unsafe { &*block };
        link.set(block);
        block
    }

    /// Runs the wave until it has to wait, or until the first end of a block at which `budget` is spent.
    /// `watch` gets the address of each instruction that has an effect or transfers control, after it has run.
    pub fn run(
        &self,
        wave: &mut Wave,
        cursor: &mut Cursor,
        budget: &mut i64,
        mut watch: impl FnMut(u64, &mut Wave),
    ) -> Pause {
        let (mut block, mut step) = (self.block_of(cursor), cursor.step);
        let (device, lanes) = (wave.device, self.setup.lanes);
        let mut left = *budget;
        let pause = 'blocks: loop {
            let mut actions = block.actions[step..].iter();
            while let Some(action) = actions.next() {
                let flow = action.run(wave);
                watch(block.address_of(block.actions.len() - actions.len() - 1), wave);
                if flow != Flow::Next {
                    step = block.actions.len() - actions.len() - usize::from(matches!(flow, Flow::Retry | Flow::Stop));
                    left -= 1;
                    break 'blocks match flow {
                        Flow::Next | Flow::Sleep | Flow::Retry => Pause::Sleep,
                        Flow::Barrier => Pause::Barrier,
                        Flow::Stop => Pause::Stop,
                    };
                }
            }
            step = 0;
            left -= block.cost;
            wave.instructions += block.instructions;
            if let Some(address) = block.exit_address {
                watch(address, wave);
            }
            let registers = &wave.registers;
            block = match block.exit {
                Exit::Branch { condition, target } if holds(condition, wave, lanes) => {
                    self.follow(device, &block.taken, target, block.mode)
                }
                Exit::Branch { .. } => self.follow(device, &block.fallthrough, block.end, block.mode),
                Exit::Jump { target } => self.follow(device, &block.taken, target, block.mode),
                Exit::Computed { pointer } => self.find(device, registers.pair(pointer), block.mode),
                Exit::ChangesMode => self.find(device, block.end, VectorMode::of(registers)),
                Exit::End => break Pause::End,
            };
            if left <= 0 {
                break Pause::Preempted;
            }
        };
        (*cursor, *budget) = (self.cursor(block, step), left);
        pause
    }

    /// Runs a wave that has stopped at a bad address for a short while, as if that and any like it had done nothing.
    pub fn run_past_fault(&self, wave: &mut Wave, mut cursor: Cursor) {
        let (mut budget, mut pause) = (INSTRUCTIONS_PAST_FAULT, Pause::Stop);
        loop {
            match pause {
                Pause::Stop if cursor.step < self.block_of(&cursor).actions.len() => cursor.step += 1,
                Pause::Sleep => {}
                _ => return,
            }
            pause = self.run(wave, &mut cursor, &mut budget, |_, _| {});
            if budget <= 0 || wave.stop.take().is_some_and(|stop| !matches!(stop, Stop::BadAddress(_))) {
                return;
            }
        }
    }

    /// The place and the text of the instruction at the cursor.
    pub fn describe(&self, device: &Device, cursor: &Cursor) -> String {
        self.describe_address(device, self.block_of(cursor).address_of(cursor.step))
    }

    pub fn describe_address(&self, device: &Device, address: u64) -> String {
        let sign = if address < self.entry { '-' } else { '+' };
        let place = format!("{sign}{:#x}", address.abs_diff(self.entry));
        match self.decode(device, address) {
            Some(inst) => format!("{place} `{inst}`"),
            None => place,
        }
    }

    pub fn decode(&self, device: &Device, address: u64) -> Option<Inst> {
        let mut buffer = [0; block::MAX_INSTRUCTION_BYTES];
        let code = device.address_space.read(address, &mut buffer);
        consan_isa::decode(self.setup.target, self.descriptor.wave_size, code).ok()
    }
}

#[inline(always)]
pub fn holds(condition: Condition, wave: &Wave, lanes: usize) -> bool {
    let registers = &wave.registers;
    match condition {
        Condition::SccZero => registers.scalar(SCC) == 0,
        Condition::SccOne => registers.scalar(SCC) != 0,
        Condition::VccZero => registers.mask(VCC, lanes) == 0,
        Condition::VccNonZero => registers.mask(VCC, lanes) != 0,
        Condition::ExecZero => registers.mask(EXEC, lanes) == 0,
        Condition::ExecNonZero => registers.mask(EXEC, lanes) != 0,
        Condition::Debug => false,
    }
}
