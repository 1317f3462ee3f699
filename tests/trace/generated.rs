//! Generated programs with ints, comparisons, rounding and constraints: both executors against the interpreter.
//!
//! `GPU_HMC_PROGRAMS=FIRST..END` tries other seeds.

use gpu_hmc::fit::Role;
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::internals::graph::Severity;
use gpu_hmc::model::Model;
use gpu_hmc::model::Options;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const POINTS: usize = 48;

/// Each `I`, `D` and `C` is replaced by an int, a discrete real and a continuous real.
const INTS: &[&str] = &[
    "(I + I)",
    "(I - I)",
    "(I * I)",
    "(-I)",
    "(I %/% (1 + abs(I) % 5))",
    "(I % 7)",
    "((I * 16777217) % 11)",
    "max(I, I)",
    "(D > D)",
    "(D >= D)",
    "(D == D)",
    "(C < C)",
    "(C > D)",
    "(floor(D) == I)",
    "(round(D) < I)",
    "(I > I ? I : I)",
    "(I && I)",
    "table[1 + abs(I) % 4]",
    "table[1 + (I > 0) + 3 * (I > 9)]",
    "sum(table[(1 + j % 3):(2 + j % 3)])",
    "halvings(D)",
];
const DISCRETE: &[&str] = &[
    "(I / 10.0)",
    "(I / 49.0 * 49)",
    "(I * 0.1)",
    "(D + D)",
    "(D - D + D)",
    "(D * D)",
    "(D / 3)",
    "(D * 0.7 * 0.1)",
    "mean({I, I, I})",
    "sum([D, 0.1, D])",
    "log10(10.0 ^ j)",
    "log2(2.0 ^ j)",
    "cbrt(D ^ 3)",
    "(log(1 + abs(D)) / log(10))",
    "exp(log(1 + abs(I)))",
    "tgamma(j + 1)",
    "sqrt(square(D))",
    "fmod(D, 0.3)",
    "hypot(3 * j, 4 * j)",
    "pow(j, 2 + j % 2)",
    "ceil(D)",
    "trunc(D)",
    "floor(3 * tanh(C))",
    "(I > 0 ? D : D)",
];
const CONTINUOUS: &[&str] =
    &["(C + C)", "(C * C)", "(C / 7)", "(C + tanh(D))", "sin(C)", "(C ^ 2)", "log(1 + abs(C))", "(I > 0 ? C : C)"];

const STATEMENTS: &[&str] = &[
    "target += (I % 5) * 0.5;",
    "target += tanh(C);",
    "if (I) target += x; else target += -s;",
    "if (D > D && C > 0) reject(\"no\");",
    "if (I == 3 && C > 1) fatal_error(\"stop\");",
    "for (n in 1:(abs(I) % 3)) target += n * u;",
    "{ real kept = D; kept += D; if (kept <= D) target += 2; }",
    "{ int end = 1 + abs(I) % 4; for (n in 1:end) { end -= 1; target += 1; } }",
    "1 ~ bernoulli(fmin(1, (1 + abs(I)) / 49.0 * 7));",
    "u ~ normal(0, scales[1 + (C > 0)]);",
    "target += fmin(1, exp(log(C) / 2));",
    "target += fmin(1, normal_lpdf(sqrt(C) | 0, 1));",
    "{1, 2} ~ multinomial([0.5 + 0.4 * u, 0.5 - 0.4 * u + 0.1 * (C > 1.5)]');",
];

struct Generator(Pcg64);

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.random_range(0..choices.len())]
    }

    fn expand(&mut self, template: &str, depth: usize) -> String {
        let mut text = String::new();
        for character in template.chars() {
            let (leaves, branches): (&[&str], _) = match character {
                'I' => (&["k", "j", "k", "j", "3", "(x > 0)"], INTS),
                'D' => (&["(k / 10.0)", "(j * 0.1)", "0.3", "(1.0 * k)"], DISCRETE),
                'C' => (&["x", "s", "u"], CONTINUOUS),
                _ => {
                    text.push(character);
                    continue;
                }
            };
            let is_leaf = depth == 0 || self.0.random_bool(0.25);
            let chosen = self.pick(if is_leaf { leaves } else { branches });
            text += &self.expand(chosen, depth.saturating_sub(1));
        }
        text
    }

    /// With `int_parameters` false, `k` and `j` are made by comparing parameters, so the program is Stan's too.
    fn program(&mut self, int_parameters: bool) -> String {
        let (declared, derived) = match int_parameters {
            true => ("int<lower=-4, upper=12> k; int<lower=0, upper=6> j;", ""),
            false => {
                ("", "int k = 7 * (x > 0) + 3 * (s > 1) - 2 * (u > 0); int j = (x > 1) + 2 * (s < 2) + 3 * (u > 0.3);")
            }
        };
        let statements: String = (0..4).map(|_| self.pick(STATEMENTS)).collect();
        let bound = self.pick(&["", "", "<lower=0>", "<upper=0.9>"]);
        let template = format!(
            "functions {{
               int halvings(real size) {{
                 real left = fmin(abs(size), 100);
                 int count = 0;
                 while (left >= 0.1) {{ left /= 2; count += 1; }}
                 return count;
               }}
             }}
             transformed data {{ array[4] int table = {{5, -1, 0, 2}}; vector[2] scales = [0.5, 3]'; }}
             parameters {{ real x; real<lower=0> s; real<lower=-1, upper=1> u; {declared} }}
             transformed parameters {{ real{bound} t = exp(log(abs(x) + u + 0.5) / 2); }}
             model {{ {derived} {statements} }}
             generated quantities {{
               array[3] int counts; array[3] real shares; real smooth;
               {{ {derived} counts = {{I, I, I}}; shares = {{D, D, D}}; smooth = C; }}
               real{bound} bounded = shares[1];
             }}"
        );
        self.expand(&template, 3)
    }

    fn point(&mut self, int_parameters: bool) -> Vec<f64> {
        let mut point: Vec<f64> = (0..3).map(|_| self.0.random_range(-2.0f32..2.0).into()).collect();
        if int_parameters {
            point.extend([self.0.random_range(-4..=12), self.0.random_range(0..=6)].map(f64::from));
        }
        point
    }
}

fn interpret(model: &Model, point: &[f64]) -> f64 {
    model.instance().evaluate(point).log_density.unwrap_or(f64::NEG_INFINITY)
}

fn agree(first: f64, second: f64, tolerance: f64) -> bool {
    first == second || (first - second).abs() <= tolerance * (1.0 + first.abs().min(second.abs()))
}

/// Whether the density changes so fast here that the rounding of the continuous numbers in f32 can show.
fn is_delicate(model: &Model, point: &[f64]) -> bool {
    let moves = (0..3).flat_map(|at| [(at, -1e-4), (at, 1e-4)]);
    let mut moved =
        moves.map(|(at, step)| (0..).zip(point).map(|(i, x)| x + f64::from(i == at) * step).collect::<Vec<_>>());
    moved.any(|moved| !agree(interpret(model, &moved), interpret(model, point), 1e-2))
}

fn check_density(model: &Model, device: &Device, points: &[Vec<f64>]) -> Result<(), String> {
    let flat: Vec<f64> = (0..model.coordinates()).flat_map(|at| points.iter().map(move |point| point[at])).collect();
    for (precision, tolerance) in [(Precision::F32, 1e-3), (Precision::F64, 1e-10)] {
        if precision == Precision::F64 && !device.has_f64() {
            continue;
        }
        let found = model.evaluate(device, precision, &flat, points.len()).map_err(|error| error.to_string())?;
        for (point, compiled) in points.iter().zip(found.log_density) {
            let compiled = if compiled.is_nan() { f64::NEG_INFINITY } else { compiled };
            let wanted = interpret(model, point);
            let is_right =
                agree(compiled, wanted, tolerance) || precision == Precision::F32 && is_delicate(model, point);
            if !is_right {
                return Err(format!("in {precision}, the density at {point:?} is {compiled}, not {wanted}"));
            }
        }
    }
    Ok(())
}

/// Errors must be told from rejections, and the columns must be the interpreter's to the last bit.
fn check_point(model: &Model, point: &[f64]) -> Result<(), String> {
    let objection = model.instance().evaluate(point).log_density.err();
    let fault = model.fault_at(point, Severity::Limit).unwrap();
    if fault.as_ref().map(|it| it.to_string()) != objection.iter().find(|it| it.is_fatal()).map(|it| it.to_string()) {
        return Err(format!("at {point:?} the kernel finds {fault:?}, and the interpreter {objection:?}"));
    }
    if objection.is_some() {
        return Ok(());
    }
    let wanted =
        model.instance().generate(point, vec![gpu_hmc::internals::trace::Randomness::Seed(0)]).unwrap().remove(0);
    let same = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan();
    match (model.outputs(point, &[0], Role::Generated), wanted.objection.filter(|objection| objection.is_fatal())) {
        (Ok(found), None) if found.concat().iter().zip(&wanted.columns).all(same) => Ok(()),
        (Err(error), Some(objection)) if error.to_string() == objection.to_string() => Ok(()),
        (found, objection) => Err(format!("at {point:?}, {found:?} is not {:?} with {objection:?}", wanted.columns)),
    }
}

fn check_programs(device: &Device, count: u64) {
    let asked = std::env::var("GPU_HMC_PROGRAMS").ok();
    let seeds = asked
        .as_deref()
        .and_then(|range| range.split_once(".."))
        .map_or(0..count, |(first, end)| first.parse().unwrap()..end.parse().unwrap());
    let mut possible = 0;
    for seed in seeds.clone() {
        let mut generator = Generator(Pcg64::seed_from_u64(seed));
        let int_parameters = seed % 2 == 0;
        let program = generator.program(int_parameters);
        let points: Vec<_> = (0..POINTS).map(|_| generator.point(int_parameters)).collect();
        let Ok(model) = Model::from_text(&program, "{}", Options::default()) else {
            // It is refused only if it fails wherever it runs.
            let instance = crate::bind(&program);
            let fails = |point: &Vec<f64>| {
                instance.evaluate(point).log_density.is_err()
                    || instance.evaluate_outputs(point, &[0]).unwrap().last().unwrap().is_nan()
            };
            assert!(points.iter().all(fails), "seed {seed} was refused:\n{program}");
            continue;
        };
        possible += points.iter().filter(|point| interpret(&model, point).is_finite()).count();
        let outcome = check_density(&model, device, &points)
            .and_then(|()| points.iter().try_for_each(|point| check_point(&model, point)));
        outcome.unwrap_or_else(|cause| panic!("seed {seed}: {cause}\n{program}"));
    }
    assert!(possible > seeds.count() * POINTS / 5, "most points are rejected, so little is compared");
}

#[test]
fn the_cpu_executor_agrees_with_the_interpreter() {
    check_programs(&Device::cpu(), 200);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn wgpu_agrees_with_the_interpreter() {
    check_programs(&Device::gpu().unwrap(), 40);
}
