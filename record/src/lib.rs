//! The HSA tool library that records dispatches.
