//! The check `races`: happens-before analysis of one dispatch.
//!
//! Each workgroup goes through a quick screen that works on bitmaps (`screen`), and what that suspects goes through an
//! exact replay with vector clocks (`exact`). `dispatch` decides how much of each is needed.

mod dispatch;
mod exact;
mod explain;
mod screen;

pub use dispatch::check;
pub use explain::explain;
