//! Seeded random programs, with every kind of control flow, whose arithmetic is exact so that all executors agree.

use gpu_hmc::internals::exec::{Device, Kernel, Precision};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{PRECISIONS, adapter, precisions, run};

const CHAINS: usize = 70;
/// The number of state slots, of words, and of a function's variables of each type.
const SLOTS: usize = 8;

/// Statements of a long loop, which read and write overlapping runs of work slots.
const ROWS: [&str; 9] = [
    "set_work(row + Du, small(work(row + Du) + R));\n",
    "set_work(back + Du, small(work(back + Du) - work(row + Du)));\n",
    "set_work(Du, small(work(Du) + work(table(8u + row))));\n",
    "set_work(table(8u + row), small(work(row) + R));\n",
    "add_work(table(9u + row), real(B));\n",
    "add_work(Du, 1.0);\n",
    "set_work(u0 % 64u + row + Du, small(work(u0 % 64u + row) + rD));\n",
    "rD = small(rD + work(I) * data(row % 8u));\n",
    "uD += U;\n",
];
const WORK: usize = 240;

struct Generator {
    rng: Pcg64,
    /// Functions written so far, which later ones may call.
    functions: usize,
    loops: usize,
}

impl Generator {
    fn below(&mut self, count: usize) -> usize {
        self.rng.random_range(0..count)
    }

    /// Picks a pattern and fills it in: `U` is an unsigned integer, `R` a real, `B` a bool, `I` an index, `D` a digit,
    /// `L` a literal, `C` a loop counter, `F` a call and `S` some statements.
    fn expand(&mut self, patterns: &[&str], depth: usize) -> String {
        let pattern = patterns[self.below(patterns.len())];
        let mut previous = ' ';
        let mut fill = |symbol: char| {
            let in_name = std::mem::replace(&mut previous, symbol).is_ascii_lowercase() && symbol != 'D';
            if in_name { symbol.to_string() } else { self.symbol(symbol, depth) }
        };
        pattern.chars().map(&mut fill).collect()
    }

    fn symbol(&mut self, symbol: char, depth: usize) -> String {
        let (leaf, next) = (depth == 0 || self.below(4) == 0, depth.saturating_sub(1));
        let patterns: &[&str] = match symbol {
            'D' => return self.below(SLOTS).to_string(),
            'L' => return format!("{}u", [0, 1, 2, 3, 5, 8, 31, 0x8000_0000u32, 0xffff_fffe][self.below(9)]),
            'C' if self.loops > 0 => return format!("i{}", self.below(self.loops)),
            'F' if self.functions > 0 => {
                return format!("f{}({})", self.below(self.functions), self.expand(&["U, R"], 1));
            }
            'S' => return (0..=self.below(3)).map(|_| self.statement(next)).collect(),
            'C' | 'F' => &["u0"],
            'I' => &["Du", "Du", "(C % 8u)", "(U % 8u)", "min(U, 7u)"],
            'U' if leaf => &["uD", "uD", "C", "C", "shared_count", "control(1u)", "word(Du)", "table(C % 8u)"],
            'U' => &[
                "(U + U)",
                "(U - U)",
                "(U * U)",
                "(U / U)",
                "(U % U)",
                "(U ^ U)",
                "(U & U)",
                "(U | U)",
                "(U + L)",
                "(U - L)",
                "(U * L)",
                "(U << (U & 31u))",
                "(U >> Du)",
                "(U / 1Du)",
                "~U",
                "min(U, U)",
                "max(U, L)",
                "select(U, U, B)",
                "u32(B)",
                "word(I)",
                "table(I)",
                "control(U % 4u)",
                "u32(abs(R))",
                "u32(i32(R))",
                "u32(i32(U) >> Du)",
                "u32(i32(U) / i32(U))",
                "u32(min(i32(U), i32(U)))",
                "countOneBits(U)",
                "countLeadingZeros(U)",
                "countTrailingZeros(U)",
            ],
            'R' if leaf => &["rD", "rD", "rD", "tuning(1u)", "data(C % 8u)", "work(Du)", "state(Du)", "shared_real"],
            'R' => &[
                "(R + R)",
                "(R - R)",
                "(R * D.0)",
                "(-R)",
                "min(R, R)",
                "max(R, D.0)",
                "abs(R)",
                "select(R, R, B)",
                "real(U % 9u)",
                "real(B)",
                "work(I)",
                "state(I)",
                "data(I)",
                "tuning(U % 5u)",
                "floor(R * 0.5)",
                "(small(R) * small(R) + R)",
                "(R - small(R) * data(I))",
                "fma(small(R), data(I), -R)",
            ],
            'B' if leaf => &["b0", "b1", "(C < Du)", "(uD < uD)", "((uD & 1u) == 0u)"],
            'B' => &[
                "(U < U)",
                "(U >= L)",
                "(U % 3u == 1u)",
                "(U != U)",
                "(i32(U) < i32(U))",
                "(R < R)",
                "(R >= R)",
                "(R == R)",
                "(R != R)",
                "!B",
                "(B && B)",
                "(B || B)",
                "(B & B)",
                "(B != B)",
                "select(B, B, B)",
            ],
            _ => return symbol.to_string(),
        };
        self.expand(patterns, next)
    }

    fn statement(&mut self, depth: usize) -> String {
        let simple = [
            "uD = U;\n",
            "uD += F;\n",
            "rD = small(R);\n",
            "b0 = B;\n",
            "b1 = B;\n",
            "shared_count += U;\n",
            "shared_real = small(R);\n",
            "set_word(I, U);\n",
            "set_state(I, small(R));\n",
            "set_work(I, small(R));\n",
            "add_work(I, real(B));\n",
            "{ let t = u0; u0 = u1; u1 = u2; u2 = t; }\n",
            "step(&uD, U);\n",
        ];
        let exits =
            ["if B { return U; }\n", "if B { break; }\n", "if B { uD = U; continue; }\n", "if B { uD++; break; }\n"];
        match self.below(if depth == 0 { 5 } else { 10 }) {
            0..4 => self.expand(&simple, 2),
            4 => self.expand(&exits[..if self.loops == 0 { 1 } else { 4 }], 2),
            5..8 => {
                let switch = "switch U % 5u { case 0u: { S } case 1u, 3u: { S } default: { S } }\n";
                self.expand(&["if B { S }\n", "if B { S } else { S }\n", switch], depth)
            }
            8 => {
                // Long and straight, so that its passes are interleaved.
                let (counter, end) = (self.loops, self.expand(&["150u", "min(U, 21u) + 140u", "157u - C % 4u"], 1));
                self.loops += 1;
                let body: String = (0..4).map(|_| self.expand(&ROWS, 1)).collect();
                self.loops -= 1;
                let rows = format!("let row = i{counter}; let back = 170u - row;\n{body}");
                format!("for (var i{counter} = control(2u); i{counter} < {end}; i{counter}++) {{ {rows} }}\n")
            }
            _ => {
                let (counter, end) = (self.loops, self.expand(&["3u", "control(0u)", "uD % 4u", "control(3u)"], 0));
                self.loops += 1;
                let body = self.symbol('S', depth);
                self.loops -= 1;
                format!("for (var i{counter} = 0u; i{counter} < {end}; i{counter}++) {{ {body} }}\n")
            }
        }
    }

    fn function(&mut self, depth: usize) -> String {
        let variable = |own: &mut Self, slot| {
            let (integer, real) =
                (own.expand(&["u", "L", "word(Du)", "control(0u)"], 0), own.expand(&["r", "state(Du)"], 0));
            format!("var u{slot} = {integer}; var r{slot} = {real};\n")
        };
        let variables: String = (0..SLOTS).map(|slot| variable(self, slot)).collect();
        let body: String = (0..3).map(|_| self.symbol('S', depth)).collect();
        let all: String =
            (0..SLOTS).map(|slot| format!(" + u{slot} * {}u + u32(i32(r{slot}))", 2 * slot + 1)).collect();
        self.functions += 1;
        format!(
            "fn f{}(u: u32, r: real) -> u32 {{\n{variables}var b0 = u > 4u; var b1 = false;\n{body}return u32(b0) + u32(b1){all};\n}}\n",
            self.functions - 1
        )
    }
}

struct Case {
    kernel: Kernel,
    state: Vec<f64>,
    words: Vec<u32>,
}

fn case(seed: u64, precision: Precision, depth: usize) -> Case {
    let mut generator = Generator { rng: Pcg64::seed_from_u64(seed), functions: 0, loops: 0 };
    let source = format!(
        "var<private> shared_count = 1u; var<private> shared_real: real;
        fn small(x: real) -> real {{ return x - 32.0 * floor(x / 32.0) - 16.0; }}
        fn step(value: ptr<function, u32>, by: u32) {{ if by % 3u == 0u {{ return; }} *value += by; }}
        {}{}
        fn run() {{
            for (var i = 0u; i < {WORK}u; i++) {{ set_work(i, state(i % 8u) + real(i % 7u)); }}
            let result = f1(word(0u), state(0u));
            set_word(0u, result ^ shared_count);
            for (var i = 0u; i < {WORK}u; i++) {{ set_word(1u, 3u * word(1u) + u32(i32(small(work(i) + shared_real)))); }}
        }}",
        generator.function(1),
        generator.function(depth)
    );
    let kernel = Kernel {
        data: vec![1.0, -2.0, 3.0, 0.0, 7.0, -5.0, 2.0, 4.0].into(),
        table: [3, 0, 9, 1, 4_000_000_000, 2, 6, 5]
            .into_iter()
            .chain((0..200).map(|row| 8 + row * row % 13))
            .collect::<Vec<_>>()
            .into(),
        work_slots: WORK,
        state_slots: SLOTS,
        state_words: SLOTS,
        ..Kernel::new(source, precision)
    };
    let state = (0..SLOTS * CHAINS).map(|_| generator.below(20) as f64 - 10.0).collect();
    Case { kernel, state, words: (0..SLOTS * CHAINS).map(|_| generator.below(12) as u32).collect() }
}

impl Case {
    fn run(&self, device: &Device) -> (Vec<f64>, Vec<u32>) {
        run(device, &self.kernel, CHAINS, &self.state, &self.words)
    }
}

/// More or fewer programs than usual, if `GPU_HMC_TEST_SCALE` asks.
fn scaled(programs: u64) -> u64 {
    let scale = std::env::var("GPU_HMC_TEST_SCALE").ok().and_then(|scale| scale.parse().ok()).unwrap_or(1.0);
    (programs as f64 * scale) as u64
}

fn column<T: Copy>(values: &[T], chain: usize) -> Vec<T> {
    values.iter().skip(chain).step_by(CHAINS).copied().collect()
}

/// A chain that runs alone never meets a partial mask.
#[test]
fn chains_do_not_depend_on_their_neighbours_or_the_target() {
    let targets = Device::cpu_targets();
    for seed in 0..scaled(300) {
        let case = case(seed, PRECISIONS[seed as usize % 2], 4);
        let (results, chain) = (case.run(&targets[0]), seed as usize % CHAINS);
        let alone = run(&targets[0], &case.kernel, 1, &column(&case.state, chain), &column(&case.words, chain));
        assert!(
            alone == (column(&results.0, chain), column(&results.1, chain)),
            "seed {seed}:\n{}",
            case.kernel.source
        );
        for target in &targets[1..] {
            assert!(case.run(target) == results, "seed {seed} on {target:?}:\n{}", case.kernel.source);
        }
    }
}

#[test]
fn results_do_not_depend_on_threads() {
    let pools = [1, 3, 7].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for (seed, device) in (1000..1000 + scaled(30)).zip(Device::cpu_targets().iter().cycle()) {
        let case = case(seed, PRECISIONS[seed as usize % 2], 3);
        let results = pools.each_ref().map(|pool| pool.install(|| case.run(device)));
        assert!(results.iter().all(|result| *result == results[0]), "seed {seed}");
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn the_cpu_agrees_with_wgpu() {
    let adapter = adapter();
    let precisions: Vec<_> = precisions(&adapter).collect();
    for seed in 2000..2000 + scaled(30) {
        let case = case(seed, precisions[seed as usize % precisions.len()], 3);
        assert!(case.run(&adapter) == case.run(&Device::cpu()), "seed {seed}:\n{}", case.kernel.source);
    }
}
