//! Vector ALU instructions: all those whose names start with `v_`.

pub mod float;
