//! The layouts and constants of the HSA runtime's interface. They are the same on ROCm 6 and 7.

use std::ffi::c_void;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

pub type Status = u32;
pub const SUCCESS: Status = 0;
pub const ERROR: Status = 0x1000;

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub u64);
    )*};
}

handles!(Agent, CodeReader, Executable, LoadedCode, MemoryPool, QueueHandle, SignalHandle, Symbol);

pub const COOPERATIVE_QUEUE: u32 = 2;

/// The kinds of `hsa_amd_event_t` after which no kernel of the process runs again.
pub const FATAL_EVENTS: [(u32, &str); 2] = [(0, "a memory access fault"), (1, "a hardware exception")];

pub type Visitor<T> = unsafe extern "C" fn(T, *mut c_void) -> Status;
pub type ExecutableVisitor<T> = unsafe extern "C" fn(Executable, T, *mut c_void) -> Status;
pub type QueueErrorHandler = unsafe extern "C" fn(Status, QueueHandle, *mut c_void);
pub type EventHandler = unsafe extern "C" fn(*const u32, *mut c_void) -> Status;
pub type PacketWriter = unsafe extern "C" fn(*const Packet, u64);
pub type Interceptor = unsafe extern "C" fn(*const Packet, u64, u64, *mut c_void, PacketWriter);

/// An AQL packet, with the fields of a kernel dispatch. Every type has its header and completion signal there too.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Packet {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size: [u16; 3],
    reserved: u16,
    /// In threads.
    pub grid_size: [u32; 3],
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    pub arguments: u64,
    correlation: u64,
    pub completion: SignalHandle,
}

const _: () = assert!(size_of::<Packet>() == 64 && size_of::<Signal>() == 64);

impl Packet {
    const TYPE_MASK: u16 = 0xff;
    const VENDOR: u16 = 0;
    const DISPATCH: u16 = 2;
    const BARRIER_AND: u16 = 3;
    const BARRIER_BIT: u16 = 1 << 8;
    const FENCES: u16 = 0b1111 << 9;
    const SYSTEM_FENCES: u16 = 0b1010 << 9;
    /// A vendor format that the runtime consumes itself. Its last word is not a signal.
    const TOOL_MARKER: u16 = 0xfe;

    /// A packet that holds back all later ones until `dependency` is zero.
    pub fn barrier(dependency: SignalHandle, completion: SignalHandle) -> Self {
        // The first dependency lies over the workgroup's depth and the grid's width.
        let [low, high] = [dependency.0 as u32, (dependency.0 >> 32) as u32];
        Self {
            header: Self::BARRIER_AND,
            workgroup_size: [0, 0, low as u16],
            reserved: (low >> 16) as u16,
            grid_size: [high, 0, 0],
            completion,
            ..Self::default()
        }
    }

    pub fn is_dispatch(&self) -> bool {
        self.header & Self::TYPE_MASK == Self::DISPATCH
    }

    /// Whether it starts only after all earlier packets of its queue have completed.
    pub fn waits_for_earlier(&self) -> bool {
        self.header & Self::BARRIER_BIT != 0
    }

    pub fn has_completion(&self) -> bool {
        let is_marker = self.header & Self::TYPE_MASK == Self::VENDOR && self.setup & 0xff == Self::TOOL_MARKER;
        self.completion.0 != 0 && !is_marker
    }

    pub fn fence_system(&mut self) {
        self.header = self.header & !Self::FENCES | Self::SYSTEM_FENCES;
    }
}

/// `amd_signal_t`. The packet processor accepts any such structure in memory that it can reach.
#[repr(C, align(64))]
#[derive(Debug, Default)]
pub struct Signal {
    kind: AtomicU64,
    value: AtomicI64,
    /// Zero, so that completion raises no interrupt.
    mailbox: u64,
    event: u64,
    timestamps: [AtomicU64; 2],
}

impl Signal {
    const USER_KIND: u64 = 1;

    pub fn handle(&self) -> SignalHandle {
        SignalHandle(std::ptr::from_ref(self) as u64)
    }

    pub fn arm(&self) {
        self.kind.store(Self::USER_KIND, Ordering::Relaxed);
        self.value.store(1, Ordering::Release);
    }

    pub fn fire(&self) {
        self.value.store(0, Ordering::Release);
    }

    pub fn has_fired(&self) -> bool {
        self.value.load(Ordering::Acquire) <= 0
    }

    pub fn copy_timestamps(&self, from: &Signal) {
        for (to, from) in self.timestamps.iter().zip(&from.timestamps) {
            to.store(from.load(Ordering::Relaxed), Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barrier_has_its_signals_in_the_second_and_last_word() {
        let packet = Packet::barrier(SignalHandle(0x1122_3344_5566_7788), SignalHandle(64));
        // SAFETY: a packet is 64 bytes of integers, with no padding.
        let words: [u64; 8] = unsafe { std::mem::transmute(packet) };
        assert_eq!(words, [3, 0x1122_3344_5566_7788, 0, 0, 0, 0, 0, 64]);
    }
}
