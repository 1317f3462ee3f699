//! The modules under test, compiled apart from the rest of the crate so that wgpu need not be instrumented.
//!
//! ```text
//! mkdir -p fuzz/corpus/stan
//! cargo +nightly fuzz run --fuzz-dir fuzz/.crate stan fuzz/corpus/stan models -- -max_len=4096 -max_total_time=600
//! cargo +nightly fuzz run --fuzz-dir fuzz/.crate data -- -dict=fuzz/data.dict -max_total_time=600
//! ```

#[path = "../src/data/mod.rs"]
pub mod data;
#[path = "../src/stan/mod.rs"]
pub mod stan;
