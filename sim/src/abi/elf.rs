//! The list of loaded code objects, after `link.h`, and what `libc` lacks of `elf.h`.

use std::sync::atomic::AtomicU64;

#[repr(C)]
pub struct r_debug {
    pub r_version: i32,
    pub r_map: AtomicU64,
}
assert_layout!(r_debug: 16, r_map at 8);

#[repr(C)]
pub struct link_map {
    pub l_addr: u64,
    pub l_name: u64,
    pub l_ld: u64,
    pub l_next: AtomicU64,
}
assert_layout!(link_map: 32, l_next at 24);

pub const DT_NULL: u64 = 0;
pub const DT_STRTAB: u64 = 5;
pub const DT_SYMTAB: u64 = 6;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Elf64_Dyn {
    pub d_tag: u64,
    pub d_val: u64,
}
assert_layout!(Elf64_Dyn: 16, d_val at 8);
