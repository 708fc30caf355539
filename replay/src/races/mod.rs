//! The check `races`: happens-before analysis of one dispatch.
//!
//! Each workgroup goes through a quick screen that works on bitmaps (`screen`), and what that suspects goes through an
//! exact replay with vector clocks (`exact`), unless it only needs counting (`count`). `dispatch` decides how much of
//! each is needed. `window` finds where workgroups conflict, and `together` replays them as one.

mod count;
mod dispatch;
mod exact;
mod explain;
mod screen;
mod together;
mod window;

pub use dispatch::{check, has_share};
pub use explain::explain;
