#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tollgate_http1::fuzzing::responses(input));
