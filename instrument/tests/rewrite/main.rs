//! The rewriter, on compiled kernels.

mod tables;
