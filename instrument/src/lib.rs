//! Code object in, rewritten kernel and site table out. Nothing here touches HSA or a file.

pub mod object;
