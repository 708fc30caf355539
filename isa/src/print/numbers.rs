//! Numbers as LLVM prints them.

use std::fmt::{self, Display, Formatter};

pub(super) struct SignedHex(pub i32);

impl Display for SignedHex {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:#x}", if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs())
    }
}
