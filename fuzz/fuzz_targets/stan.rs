//! Any text is either a program, or is refused with a message that points into it.

#![no_main]

use gpu_hmc_fuzz::stan::Program;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = Program::parse("fuzz.stan", &String::from_utf8_lossy(bytes), &[]) {
        assert!(error.to_string().contains("fuzz.stan:"));
    }
});
