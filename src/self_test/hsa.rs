//! Enough of the HSA runtime to launch a kernel. The process ends soon after, so nothing is freed.
//!
//! It is unsafe throughout for one reason: it calls C. Signatures and numbers are those of `hsa.h` and `hsa_ext_amd.h`,
//! where every handle is a structure of one 64-bit word.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{mem, ptr, thread};

use consan_isa::Target;

const AGENT_NAME: u32 = 0;
const AGENT_DEVICE: u32 = 17;
const AGENT_COMPUTE_UNITS: u32 = 0xa002;
const AGENT_PRODUCT_NAME: u32 = 0xa009;
const AGENT_FIRMWARE: u32 = 0xa108;
const DEVICE_CPU: u32 = 0;
const POOL_SEGMENT: u32 = 0;
const POOL_FLAGS: u32 = 1;
const SEGMENT_GLOBAL: u32 = 0;
const FOR_ARGUMENTS: u32 = 1;
const COARSE_GRAINED: u32 = 4;
const KERNEL_LDS_BYTES: u32 = 13;
const KERNEL_PRIVATE_BYTES: u32 = 14;
const KERNEL_OBJECT: u32 = 22;
const PROFILE_FULL: u32 = 1;
const QUEUE_PACKETS: u32 = 64;
/// A dispatch in three dimensions, with the barrier bit and both fences at system scope.
const DISPATCH_HEADER: u32 = 2 | 1 << 8 | 2 << 9 | 2 << 11 | 3 << 16;
/// As HIP allows for calls through pointers.
const STACK_BYTES: u32 = 1024;

#[derive(Debug, thiserror::Error)]
pub enum HsaError {
    #[error("{0}")]
    Load(String),
    #[error("{function} returned {status:#x}")]
    Call { function: &'static str, status: u32 },
    #[error("the runtime lists no {0}")]
    Lacks(&'static str),
}

/// Calls a function of the runtime. Each argument is given with its C type.
macro_rules! call {
    ($library:expr, $name:ident($($value:expr => $kind:ty),*) -> $result:ty) => {{
        let address = $library.function(stringify!($name))?;
        // SAFETY: each use states the function's signature, and passes pointers that are live and large enough.
        let function = unsafe { mem::transmute::<*mut c_void, extern "C" fn($($kind),*) -> $result>(address) };
        function($($value),*)
    }};
    ($library:expr, $name:ident($($value:expr => $kind:ty),*)) => {
        match call!($library, $name($($value => $kind),*) -> u32) {
            0 => {}
            status => return Err(HsaError::Call { function: stringify!($name), status }),
        }
    };
}

#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

/// Room for any answer about an agent, a pool or a symbol.
#[derive(Default)]
struct Answer([u64; 8]);

type Visitor = extern "C" fn(u64, &mut Vec<u64>) -> u32;

extern "C" fn collect(handle: u64, handles: &mut Vec<u64>) -> u32 {
    handles.push(handle);
    0
}

impl Answer {
    fn number(&self) -> u32 {
        self.0[0] as u32
    }

    fn text(&self) -> String {
        self.0.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).map(char::from).collect()
    }
}

impl Library {
    /// Loads the runtime and starts it, as a program would.
    pub fn start(path: &Path) -> Result<Self, HsaError> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| HsaError::Load(error.to_string()))?;
        // SAFETY: the path is a C string.
        let library = Self(loaded(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) })?);
        call!(library, hsa_init());
        Ok(library)
    }

    fn function(self, name: &str) -> Result<*mut c_void, HsaError> {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the library is never closed, and the name is a C string.
        loaded(unsafe { libc::dlsym(self.0, name.as_ptr()) })
    }

    fn about(self, agent: u64, attribute: u32) -> Result<Answer, HsaError> {
        let mut answer = Answer::default();
        call!(self, hsa_agent_get_info(agent => u64, attribute => u32, &mut answer.0 => &mut [u64; 8]));
        Ok(answer)
    }

    fn pool(self, agent: u64, flag: u32, description: &'static str) -> Result<u64, HsaError> {
        let about = |pool, attribute| {
            let mut answer = Answer::default();
            call!(self, hsa_amd_memory_pool_get_info(pool => u64, attribute => u32, &mut answer.0 => &mut [u64; 8]));
            Ok(answer.number())
        };
        let mut pools = Vec::new();
        call!(self, hsa_amd_agent_iterate_memory_pools(agent => u64, collect => Visitor, &mut pools => &mut Vec<u64>));
        for pool in pools {
            if about(pool, POOL_SEGMENT)? == SEGMENT_GLOBAL && about(pool, POOL_FLAGS)? & flag != 0 {
                return Ok(pool);
            }
        }
        Err(HsaError::Lacks(description))
    }
}

fn loaded(address: *mut c_void) -> Result<*mut c_void, HsaError> {
    if !address.is_null() {
        return Ok(address);
    }
    // SAFETY: the loader has just failed, so it has a message.
    Err(HsaError::Load(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned()))
}

/// The start of `hsa_queue_t`.
#[repr(C)]
struct Queue {
    type_and_features: [u32; 2],
    ring: *mut Packet,
    doorbell: u64,
    packets: u32,
}

/// `hsa_kernel_dispatch_packet_t`.
#[repr(C)]
struct Packet {
    header: u32,
    body: [u32; 15],
}

#[derive(Clone, Copy)]
pub struct Kernel {
    object: u64,
    lds_bytes: u32,
    private_bytes: u32,
}

/// Words in the GPU's own memory.
pub struct Buffer {
    pub address: u64,
    words: usize,
}

pub struct Gpu {
    library: Library,
    agent: u64,
    host_pool: u64,
    device_pool: u64,
    pub target: Target,
    pub name: String,
    pub compute_units: u32,
    pub firmware: Option<u32>,
}

impl Gpu {
    /// The first that has a supported target.
    pub fn first(library: Library) -> Result<Self, HsaError> {
        let mut agents = Vec::new();
        call!(library, hsa_iterate_agents(collect => Visitor, &mut agents => &mut Vec<u64>));
        let is_cpu = |&agent: &u64| library.about(agent, AGENT_DEVICE).is_ok_and(|kind| kind.number() == DEVICE_CPU);
        let with_target = |&agent: &u64| Some((agent, library.about(agent, AGENT_NAME).ok()?.text().parse().ok()?));
        let host = agents.iter().copied().find(is_cpu).ok_or(HsaError::Lacks("CPU"))?;
        let (agent, target) =
            agents.iter().find_map(with_target).ok_or(HsaError::Lacks("GPU of a supported target"))?;
        Ok(Self {
            library,
            agent,
            host_pool: library.pool(host, FOR_ARGUMENTS, "memory for arguments")?,
            device_pool: library.pool(agent, COARSE_GRAINED, "memory on the GPU")?,
            target,
            name: library.about(agent, AGENT_PRODUCT_NAME)?.text(),
            compute_units: library.about(agent, AGENT_COMPUTE_UNITS)?.number(),
            firmware: library.about(agent, AGENT_FIRMWARE).ok().map(|version| version.number()),
        })
    }

    pub fn load(&self, code: &'static [u8], name: &str) -> Result<Kernel, HsaError> {
        let Self { library, agent, .. } = *self;
        let (mut reader, mut executable, mut symbol) = (0, 0, 0);
        let name = CString::new(format!("{name}.kd")).unwrap_or_default();
        call!(library, hsa_code_object_reader_create_from_memory(
            code.as_ptr() => *const u8, code.len() => usize, &mut reader => &mut u64));
        call!(library, hsa_executable_create_alt(PROFILE_FULL => u32, 0 => u32, 0 => usize, &mut executable => &mut u64));
        call!(library, hsa_executable_load_agent_code_object(
            executable => u64, agent => u64, reader => u64, 0 => usize, 0 => usize));
        call!(library, hsa_executable_freeze(executable => u64, 0 => usize));
        call!(library, hsa_executable_get_symbol_by_name(
            executable => u64, name.as_ptr() => *const c_char, &agent => &u64, &mut symbol => &mut u64));
        let about = |attribute| {
            let mut answer = Answer::default();
            call!(library, hsa_executable_symbol_get_info(symbol => u64, attribute => u32, &mut answer.0 => &mut [u64; 8]));
            Ok(answer)
        };
        let private_bytes = about(KERNEL_PRIVATE_BYTES)?.number();
        Ok(Kernel {
            object: about(KERNEL_OBJECT)?.0[0],
            lds_bytes: about(KERNEL_LDS_BYTES)?.number(),
            private_bytes: if private_bytes > 0 { private_bytes + STACK_BYTES } else { 0 },
        })
    }

    fn allocate(&self, pool: u64, bytes: usize) -> Result<u64, HsaError> {
        let mut address = 0;
        call!(self.library, hsa_amd_memory_pool_allocate(pool => u64, bytes => usize, 0 => u32, &mut address => &mut u64));
        call!(self.library, hsa_amd_agents_allow_access(1 => u32, &self.agent => &u64, 0 => usize, address => u64));
        Ok(address)
    }

    /// A copy that the GPU can reach.
    fn pinned<T: Copy>(&self, values: &[T]) -> Result<u64, HsaError> {
        let address = self.allocate(self.host_pool, size_of_val(values))?;
        // SAFETY: the allocation is new, on the host, page-aligned and of this size.
        unsafe { ptr::copy_nonoverlapping(values.as_ptr(), address as *mut T, values.len()) };
        Ok(address)
    }

    pub fn upload(&self, words: &[i32]) -> Result<Buffer, HsaError> {
        let (source, address) = (self.pinned(words)?, self.allocate(self.device_pool, size_of_val(words))?);
        call!(self.library, hsa_memory_copy(address => u64, source => u64, size_of_val(words) => usize));
        Ok(Buffer { address, words: words.len() })
    }

    pub fn download(&self, buffer: &Buffer) -> Result<Vec<i32>, HsaError> {
        let bytes = buffer.words * size_of::<i32>();
        let copy = self.allocate(self.host_pool, bytes)?;
        call!(self.library, hsa_memory_copy(copy => u64, buffer.address => u64, bytes => usize));
        // SAFETY: the allocation is on the host, and has just been filled with this many words.
        Ok(unsafe { std::slice::from_raw_parts(copy as *const i32, buffer.words) }.to_vec())
    }

    /// Launches the kernel so many times, one after another, and waits for the last.
    pub fn run(
        &self,
        kernel: Kernel,
        workgroups: [u32; 3],
        workgroup_size: [u16; 3],
        arguments: &[u64],
        launches: u32,
    ) -> Result<(), HsaError> {
        let library = self.library;
        // The hidden arguments, which follow, are zero.
        let arguments = self.pinned(&[arguments, &[0; 64]].concat())?;
        let (mut queue, mut done) = (ptr::null(), 0);
        call!(library, hsa_queue_create(self.agent => u64, QUEUE_PACKETS => u32, 0 => u32, 0 => usize, 0 => usize,
            u32::MAX => u32, u32::MAX => u32, &mut queue => &mut *const Queue));
        call!(library, hsa_signal_create(1 => i64, 0 => u32, 0 => usize, &mut done => &mut u64));
        // SAFETY: the runtime has made the queue, and these fields do not change.
        let Queue { ring, doorbell, packets, .. } = unsafe { queue.read() };

        let [x, y, z] = workgroup_size.map(u32::from);
        let halves = |address: u64| [address as u32, (address >> 32) as u32];
        let mut body = [0; 15];
        body[..5].copy_from_slice(&[x | y << 16, z, x * workgroups[0], y * workgroups[1], z * workgroups[2]]);
        body[5..7].copy_from_slice(&[kernel.private_bytes, kernel.lds_bytes]);
        body[7..11].copy_from_slice([halves(kernel.object), halves(arguments)].as_flattened());
        for launch in 1..=launches {
            body[13..].copy_from_slice(&halves(if launch == launches { done } else { 0 }));
            let index = call!(library, hsa_queue_add_write_index_relaxed(queue => *const Queue, 1 => u64) -> u64);
            let is_full = |read: u64| index >= read + u64::from(packets);
            while is_full(call!(library, hsa_queue_load_read_index_scacquire(queue => *const Queue) -> u64)) {
                thread::sleep(Duration::from_micros(100));
            }
            // SAFETY: the place is within the ring, and the GPU leaves it alone until its header is written.
            unsafe {
                let packet = ring.add((index % u64::from(packets)) as usize);
                (&raw mut (*packet).body).write(body);
                AtomicU32::from_ptr(&raw mut (*packet).header).store(DISPATCH_HEADER, Ordering::Release);
            }
            call!(library, hsa_signal_store_screlease(doorbell => u64, index => u64) -> ());
        }
        // It sleeps until the signal equals zero, but may wake early.
        while call!(library, hsa_signal_wait_scacquire(done => u64, 0 => u32, 0 => i64, u64::MAX => u64, 0 => u32) -> i64)
            != 0
        {}
        Ok(())
    }
}
