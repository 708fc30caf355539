//! The state of one wave.

use crate::registers::Registers;

pub struct Wave {
    pub registers: Registers,
}
