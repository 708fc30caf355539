//! The analysis of a program while it runs. Recorders send their frames over a socket, and this alone writes the trace.

mod server;
mod session;

pub use self::server::serve;
pub use self::session::{Session, Settings};
