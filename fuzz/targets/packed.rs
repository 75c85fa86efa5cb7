#![no_main]
libfuzzer_sys::fuzz_target!(|input: &[u8]| recshard_fuzz::packed::run(input));
