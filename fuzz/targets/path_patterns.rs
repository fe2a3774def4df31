#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| tollgate::fuzzing::path_patterns(input));
