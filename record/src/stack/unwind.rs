//! The calling thread's return addresses. libgcc's `backtrace` interprets each frame's unwinding rules anew, at some
//! hundreds of nanoseconds a frame; framehop remembers them.

use std::arch::asm;
use std::cell::OnceCell;
use std::ops::Range;
use std::{mem, ptr, slice};

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};
use gimli::{BaseAddresses, EhFrameHdr, LittleEndian};

use crate::support::each_module;

const MOST_FRAMES: usize = 256;

/// The executable, or a shared library.
#[derive(Clone)]
pub struct LoadedModule {
    pub addresses: Range<u64>,
    /// A run-time address minus its ELF address.
    pub bias: u64,
}

#[derive(Default)]
pub struct Unwinder {
    unwinder: UnwinderX86_64<&'static [u8]>,
    cache: CacheX86_64,
    modules: Vec<LoadedModule>,
    /// How many modules the process had ever loaded, and unloaded, when they were last listed.
    changes: [u64; 2],
}

impl Unwinder {
    /// Each lies within its call instruction, innermost first. There are none on a stack that is not the thread's own.
    #[inline(never)]
    pub fn calls(&mut self) -> Vec<u64> {
        self.refresh();
        let (ip, sp, bp): (u64, u64, u64);
        // SAFETY: it only reads registers.
        unsafe { asm!("lea {}, [rip]", "mov {}, rsp", "mov {}, rbp", out(reg) ip, out(reg) sp, out(reg) bp) };
        let stack = own_stack();
        let readable = if stack.contains(&sp) { sp..stack.end - 7 } else { 0..0 };
        // SAFETY: all of a thread's stack above its pointer is mapped.
        let mut read = |at| readable.contains(&at).then(|| unsafe { (at as *const u64).read_unaligned() }).ok_or(());
        let mut frames = self.unwinder.iter_frames(ip, UnwindRegsX86_64::new(ip, sp, bp), &mut self.cache, &mut read);
        let mut calls = Vec::with_capacity(MOST_FRAMES / 4);
        calls.extend(std::iter::from_fn(|| Some(frames.next().ok()??.address_for_lookup())).take(MOST_FRAMES));
        calls
    }

    /// While this stays the same, so does the meaning of an address.
    pub fn unloads(&self) -> u64 {
        self.changes[1]
    }

    pub fn module_at(&self, address: u64) -> Option<LoadedModule> {
        self.modules.iter().find(|module| module.addresses.contains(&address)).cloned()
    }

    fn refresh(&mut self) {
        let mut changes = [0; 2];
        each_module(|module| {
            changes = [module.dlpi_adds, module.dlpi_subs];
            false
        });
        if mem::replace(&mut self.changes, changes) != changes {
            (self.unwinder, self.modules) = Default::default();
            each_module(|module| {
                self.add(module);
                true
            });
        }
    }

    fn add(&mut self, module: &libc::dl_phdr_info) -> Option<()> {
        // SAFETY: the loader lists that many.
        let (headers, bias) =
            (unsafe { slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) }, module.dlpi_addr);
        let segments =
            |kind| headers.iter().filter(move |it| it.p_type == kind).map(|it| it.p_vaddr..it.p_vaddr + it.p_memsz);
        let extent = segments(libc::PT_LOAD).reduce(|first, last| first.start..last.end)?;
        let addresses = bias.wrapping_add(extent.start)..bias.wrapping_add(extent.end);
        self.modules.push(LoadedModule { addresses: addresses.clone(), bias });
        // SAFETY: these are loaded segments, and only those of modules that are on the stack are ever read.
        let bytes = |range: &Range<u64>| unsafe {
            slice::from_raw_parts(bias.wrapping_add(range.start) as *const u8, (range.end - range.start) as usize)
        };
        let index = segments(libc::PT_GNU_EH_FRAME).next()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.start);
        let start = EhFrameHdr::new(bytes(&index), LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
        let rules = start..segments(libc::PT_LOAD).find(|segment| segment.contains(&start))?.end;
        let sections = ExplicitModuleSectionInfo {
            eh_frame: Some(bytes(&rules)),
            eh_frame_svma: Some(rules),
            eh_frame_hdr: Some(bytes(&index)),
            eh_frame_hdr_svma: Some(index),
            ..Default::default()
        };
        self.unwinder.add_module(Module::new(String::new(), addresses, bias, sections));
        Some(())
    }
}

fn own_stack() -> Range<u64> {
    thread_local!(static STACK: OnceCell<Range<u64>> = const { OnceCell::new() });
    // SAFETY: the attributes are plain data, and are read only after they have been filled in.
    let ask = || unsafe {
        let (mut attributes, mut start, mut bytes) = (mem::zeroed(), ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut bytes);
            libc::pthread_attr_destroy(&mut attributes);
        }
        start as u64..start as u64 + bytes as u64
    };
    STACK.with(|stack| stack.get_or_init(ask).clone())
}
