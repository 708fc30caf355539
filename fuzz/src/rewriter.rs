//! The rewriter and its checker. An input is a byte of options, and then a code object.

use consan_instrument::object::CodeObject;
use consan_instrument::{Options, Outcome, rewrite};
use consan_trace::synthetic::TraceBuilder;

use crate::code_objects;

pub fn seeds() -> Vec<Vec<u8>> {
    code_objects().iter().flat_map(|object| [0, 1].map(|options| [&[options][..], object].concat())).collect()
}

pub fn run(input: &[u8]) -> bool {
    let Some((&bits, bytes)) = input.split_first() else { return false };
    let Ok(object) = CodeObject::parse(bytes) else { return false };
    let options = Options {
        checks_global: bits & 1 != 0,
        checks_barriers: bits & 8 != 0,
        is_cooperative: bits & 2 != 0,
        has_layers: bits & 4 != 0,
        workgroup_size: 1024 >> (bits >> 2 & 7),
        private_bytes: u32::from(bits >> 5) << 14,
        load_base: 0x7f00_0000_0000,
        ticket_counter: 0x7e00_0000_0000,
    };
    let mut trace = TraceBuilder::default();
    let mut is_accepted = true;
    for kernel in object.kernels() {
        match rewrite(&object, kernel, &options) {
            Ok(Outcome::NothingToCheck(table)) => assert_eq!(table.coverage.sites, 0),
            Ok(Outcome::Cloned(clone)) => {
                assert_eq!(CodeObject::parse(&clone.elf).expect("a clone can be read").kernels().len(), 1);
                // The writer refuses a table whose indices or sizes are wrong.
                trace.kernel(clone.table);
            }
            Err(error) => {
                assert!(error.coverage().instrumented < error.coverage().sites, "{error}");
                is_accepted = false;
            }
        }
    }
    is_accepted
}
