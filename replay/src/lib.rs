//! Happens-before analysis of a trace.
