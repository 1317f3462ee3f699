//! A loop too long for Arm's conditional jumps, which reach 1 MB.

use gpu_hmc::internals::exec::{Device, Kernel, Precision};

use crate::run;

/// Each level inlines the one below twice. A look-up by lane takes about 20 instructions of 4 bytes.
const LEVELS: u32 = 14;
const CYCLE: u32 = 101;

#[test]
fn a_loop_of_over_a_megabyte_runs_as_machine_code() {
    let mut source = "fn walk_0(at: u32) -> u32 { return table(at); }\n".to_owned();
    for below in 0..LEVELS {
        source += &format!("fn walk_{}(at: u32) -> u32 {{ return walk_{below}(walk_{below}(at)); }}\n", below + 1);
    }
    source += &format!(
        "fn run() {{
            var at = 0u;
            for (var passes = 0u; passes < word(0u); passes++) {{ at = walk_{LEVELS}(at + chain()); }}
            set_word(0u, at);
        }}"
    );
    let table = Vec::from_iter((0..2 * CYCLE).map(|at| (at + 1) % CYCLE));
    let kernel = Kernel { table: table.into(), state_words: 1, ..Kernel::new(source, Precision::F32) };
    let device = Device::cpu();
    let before = device.backend();
    let passes = [2, 0, 3, 1];
    let exact = Vec::from_iter((0..).zip(passes).map(|(chain, passes)| passes * ((1 << LEVELS) + chain) % CYCLE));
    assert_eq!(run(&device, &kernel, passes.len(), &[], &passes).1, exact);
    assert_eq!(device.backend(), before);
}
