//! The AMDGPU instruction sets.
