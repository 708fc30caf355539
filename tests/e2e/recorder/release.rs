//! The software GPU is the only witness that chunks reach the host whole, so it must notice when they would not.

use consan_harness::{CLEAN, INCOMPLETE, RACE};

use super::{Expectations, runtimes};

/// 128 threads write and read once in each of 5,000 rounds.
const ALL_CHECKED: &str = "checked 1,280,000 accesses";
/// The host must look while stores are held back, which on a busy machine it now and then does not.
const ATTEMPTS: usize = 20;

#[test]
fn a_chunk_closed_without_its_wait_or_its_cache_bit_is_incomplete() {
    for runtime in runtimes().filter(|runtime| runtime.0.target == "gfx942") {
        let tool = runtime.build("weakening_tool", "-shared -fPIC");
        let module = runtime.module("-DRACY=0 -DROUNDS=5000");
        let without = |part| {
            // The tool goes in front, so that the recorder loads its clones through it.
            let script = r#"HSA_TOOLS_LIB="$TOOL $HSA_TOOLS_LIB" "$PROGRAM" memory "$MODULE""#;
            let command = runtime.run_script(script).env("TOOL", &tool).env("MODULE", &module).env("WEAKEN", part);
            command.finish().says("found a release")
        };
        without("nothing").exited(CLEAN).recorded_whole(1).says(ALL_CHECKED);
        for part in ["wait", "cache-bit"] {
            // A record whose tag arrives without its addresses reads as a race, which outranks the loss.
            let mut outcomes = (0..ATTEMPTS).map(|_| without(part)).filter(|outcome| outcome.status != RACE);
            let loss = outcomes.find(|outcome| outcome.status != CLEAN || !outcome.stderr.contains(ALL_CHECKED));
            loss.unwrap_or_else(|| panic!("nothing was lost without the {part}"))
                .exited(INCOMPLETE)
                .says("events were lost");
        }
    }
}
