//! Runs the workgroups of the queues' dispatches on a pool of threads.

mod deadlock;
mod initial;
mod residents;
mod spin;
mod threads;
mod turn;
mod waiting;
mod workgroup;

pub use threads::Scheduler;
