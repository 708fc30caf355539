//! The rewriter, on compiled kernels.

mod listings;
mod tables;

use consan_instrument::Options;

fn options(checks_global: bool) -> Options {
    Options {
        checks_global,
        checks_barriers: false,
        load_base: 0x7f12_3456_0000,
        ticket_counter: 0x7f00_0000_1000,
        private_bytes: 0,
        workgroup_size: 1024,
        is_cooperative: false,
        has_layers: false,
    }
}
