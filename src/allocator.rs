//! Settings of the C library's allocator, for the command's own process.

const GROWTH_BYTES: i32 = 8 << 20;
/// The most that it would come to by itself, which it no longer does once anything is set.
const MAPPED_BYTES: i32 = 32 << 20;

/// By default each thread's heap grows and shrinks by the page, under a lock that all threads of the process share.
pub fn grow_in_large_steps() {
    // SAFETY: these take no pointer, and change only how much is asked of the system at a time.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, GROWTH_BYTES);
        libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_BYTES);
    }
}
