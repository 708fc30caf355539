//! What names tell of an instruction: those of the functions that it lies in, inlined or not.

use std::cell::OnceCell;

use consan_trace::table::{Frame, Origin};

use crate::flow::{BlockId, NodeId, Program};
use crate::object::CodeObject;

/// The starts of the device library's symbols.
const LIBRARY: [(&str, Origin); 6] = [
    ("__ockl_dm_", Origin::Heap),
    ("__ockl_hostcall", Origin::HostCall),
    ("__ockl_printf", Origin::HostCall),
    ("__ockl_fprintf", Origin::HostCall),
    ("__ockl_devmem", Origin::HostCall),
    ("__assert_fail", Origin::HostCall),
];

/// Where the atomic functions of HIP, of rocPRIM and of the C++ libraries are defined.
const ATOMIC_HEADERS: [&str; 5] = ["/hip/", "hiprtc_runtime.h", "/rocprim/intrinsics/atomic", "/c++/", "/libhipcxx/"];
const LOOK_BACK_HEADER: &str = "/rocprim/device/detail/lookback_scan_state.hpp";

/// Reads each instruction's frames once.
pub struct Source<'a> {
    object: &'a CodeObject<'a>,
    program: &'a Program<'a>,
    frames: Vec<OnceCell<Vec<Frame>>>,
}

impl<'a> Source<'a> {
    pub fn new(object: &'a CodeObject<'a>, program: &'a Program<'a>) -> Self {
        Self { object, program, frames: vec![OnceCell::new(); program.nodes.len()] }
    }

    pub fn frames(&self, node: NodeId) -> &[Frame] {
        self.frames[node].get_or_init(|| self.object.frames(self.program.nodes[node].address))
    }

    /// Its frames, unless there are none or the compiler has given it no line.
    pub fn position(&self, node: NodeId) -> Option<&[Frame]> {
        Some(self.frames(node)).filter(|frames| frames.first().is_some_and(|frame| frame.line > 0))
    }

    /// Of the function with this entry.
    pub fn origin(&self, entry: BlockId) -> Origin {
        let name = self.object.function_at(self.program.address_of(entry)).map_or("", |function| function.name);
        LIBRARY.iter().find(|(start, _)| name.starts_with(start)).map_or(Origin::Program, |&(_, origin)| origin)
    }

    /// Compilers turn `atomicAdd(p, 0)` into a plain load, and an unused `atomicExch` into a plain store.
    pub fn is_in_atomic_function(&self, node: NodeId) -> bool {
        self.frames(node).iter().any(is_atomic_function)
    }

    /// rocPRIM's look-back also loads the prefixes before the first tile's, which nothing writes, and drops them in a
    /// reduction across lanes.
    pub fn is_in_look_back(&self, node: NodeId) -> bool {
        is_look_back(self.frames(node))
    }

    /// hipCUB's barrier across the grid invalidates before it arrives, and loads nothing until it has left.
    pub fn is_in_grid_barrier(&self, node: NodeId) -> bool {
        self.frames(node).iter().any(|frame| frame.function.contains("GridBarrier::Sync"))
    }
}

fn is_atomic_function(frame: &Frame) -> bool {
    let name = frame.function.split('(').next().unwrap_or_default();
    (name.contains("atomic") || name.contains("Atomic")) && ATOMIC_HEADERS.iter().any(|part| lies_in(frame, part))
}

/// Not the user's operator, which is inlined there too.
fn is_look_back(frames: &[Frame]) -> bool {
    frames.iter().find(|frame| !is_atomic_function(frame)).is_some_and(|frame| lies_in(frame, LOOK_BACK_HEADER))
}

/// Debug information spells a header's path as it was first included, which in rocPRIM is through `..`.
fn lies_in(frame: &Frame, part: &str) -> bool {
    let mut names = Vec::new();
    for name in frame.file.split('/') {
        match name {
            "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    format!("/{}", names.join("/")).contains(part)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(function: &str, file: &str) -> Frame {
        Frame { function: function.into(), file: file.into(), line: 1, column: 1, function_line: 1, text: None }
    }

    #[test]
    fn a_header_is_known_however_it_was_included() {
        for file in
            ["/usr/include/rocprim/intrinsics/atomic.hpp", "./rocprim/device/detail/../../intrinsics/./atomic.hpp"]
        {
            assert!(is_atomic_function(&frame("rocprim::detail::atomic_store(int*, int)", file)), "{file}");
        }
        assert!(!is_atomic_function(&frame("my_atomic_store", "/src/hip/../mine.h")));
    }

    #[test]
    fn only_the_look_backs_own_loads_are_its_own() {
        let get = frame("get", "/usr/include/rocprim/block/../device/detail/lookback_scan_state.hpp");
        let load = frame("atomic_load", "/usr/include/rocprim/intrinsics/atomic.hpp");
        assert!(is_look_back(&[load, get.clone()]));
        assert!(!is_look_back(&[frame("operator()", "/src/mine.hip"), get]));
    }
}
