//! Software GPUs beneath the unmodified ROCm runtime, loaded with `LD_PRELOAD`.
//!
//! The modules stand in layers, and each uses only those before it.

// Plumbing, the settings, and the structures that the runtime shares.
mod abi;
mod clock;
mod config;
mod foreign;
mod sync;

mod launcher;

// What the waves of one GPU share.
mod address_space;
mod events;
mod held_stores;
mod observe;
mod signal;
mod symbols;

mod device;

// One wave, and the form in which an instruction acts on it.
mod registers;
mod setup;
mod stop;

mod operand;
mod wave;

mod handler;

// Instructions, and then kernels, whose code is compiled to blocks of handlers.
mod scalar;
mod strict;
mod valu;

mod memory;

mod code;

// A launch, the queues that ask for launches, and the threads that run them.
mod dispatch;

mod queue;

mod schedule;

// What the runtime calls.
mod driver;
