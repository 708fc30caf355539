//! A software GPU beneath the unmodified ROCm runtime, loaded with `LD_PRELOAD`.
//!
//! [`driver`] answers the runtime's calls. [`queue`] reads its packets, and [`schedule`] runs their workgroups on a
//! pool of threads. [`code`] turns machine code into blocks of [`handler`]s, which [`scalar`], [`valu`] and [`memory`]
//! supply. [`strict`] adds the checks and liberties of strict mode.

mod address_space;
mod clock;
mod code;
mod config;
mod device;
mod driver;
mod foreign;
mod handler;
mod launcher;
mod memory;
mod observe;
mod operand;
mod queue;
mod registers;
mod scalar;
mod schedule;
mod stop;
mod strict;
mod sync;
mod valu;
mod wave;
