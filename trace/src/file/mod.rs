//! The file, as `docs/trace-format.md` specifies it.

pub mod block;
pub mod damage;
pub mod frame;
pub mod read;
pub mod receive;
pub mod record;
pub mod source;
pub mod stored;
pub mod write;
