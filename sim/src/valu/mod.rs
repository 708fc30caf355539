//! Vector ALU instructions: all those whose names start with `v_`.
