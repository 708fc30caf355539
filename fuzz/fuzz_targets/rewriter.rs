#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    consan_fuzz::rewriter::run(input);
});
