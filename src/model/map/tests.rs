use faer::Mat;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Coupling, Map};
use crate::exec::{Device, Precision};
use crate::model::{Evaluation, Model, Options};
use crate::trace::Coordinate;

const DATA: &str =
    "transformed data { vector[30] y = cos(linspaced_vector(30, 1, 70)); array[30] int g; array[30] int k;
    for (i in 1:30) { g[i] = 1 + i % 6; k[i] = i % 4; } }";

/// Parameters and a model block, in which all but the scales are normal given those.
const NORMAL: [(&str, &str); 10] = [
    ("real m; vector[6] x;", "x ~ normal(m, s); y ~ normal(x[g], t);"),
    ("real m; vector[6] x;", "x ~ std_normal(); y ~ normal(m + s * x[g], t);"),
    ("real m; vector[6] x;", "target += -0.5 * s * dot_self(x - m); for (i in 1:30) y[i] ~ normal(x[g[i]], t);"),
    ("real m; vector<lower=0>[6] x;", "x ~ lognormal(m, sqrt(s)); y ~ normal(log(x[g]), t);"),
    (
        "real m; vector[6] x; vector[4] w;",
        "x ~ normal(0, s); w ~ normal(m, t); for (i in 1:30) y[i] ~ normal(x[g[i]] + w[k[i] + 1], 1);",
    ),
    ("real m; vector[30] x;", "x[1] ~ normal(m, s); x[2:] ~ normal(m + tanh(t) * (x[:29] - m), s); y ~ normal(x, 1);"),
    (
        "real m; vector[30] x;",
        "x[2:] - x[:29] ~ normal(0, s); x[6:] - x[:25] ~ normal(0, s); sum(x) ~ normal(1, 0.03);
        sum(x[3:] .* y[3:]) ~ normal(0, t); m ~ normal(0, 5); y ~ normal(m + x, 1);",
    ),
    (
        "vector[2] m; array[6] vector[2] x;",
        "x ~ multi_normal(m, [[s + t, t], [t, 2 * t]]); for (i in 1:30) y[i] ~ normal(x[g[i], 1] + k[i] * x[g[i], 2], 1);",
    ),
    ("vector[6] x;", "target += -s * (dot_self(x) - tanh(t) * dot_product(x[:5], x[2:])); y ~ normal(x[g], 1);"),
    ("real<lower=-40, upper=50> m; vector<lower=-30, upper=20>[6] x;", "x ~ normal(m, s); y ~ normal(x[g], t);"),
];
/// And those in which they are not.
const OTHER: [(&str, &str); 3] = [
    ("real m; vector[6] x;", "x ~ student_t(4, m, s); k ~ neg_binomial_2_log(x[g], t);"),
    ("real m; vector[6] x; vector<lower=0>[6] l;", "x ~ normal(0, s * l); k ~ binomial_logit(4, m + x[g]);"),
    ("vector[6] x;", "if (t > 1) target += logistic_lpdf(x | 0, sqrt(t - 1)); x ~ normal(0, s); y ~ normal(x[g], 1);"),
];

fn compile((parameters, model): (&str, &str)) -> Model {
    let text = format!("{DATA} parameters {{ real<lower=0> s; real<lower=0> t; {parameters} }} model {{ {model} }}");
    Model::from_text(&text, "{}", Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// Far from any posterior, so a map that is fitted to them is a bad one.
fn random_points(model: &Model, count: usize) -> Vec<Vec<f64>> {
    let mut generator = Pcg64::seed_from_u64(count as u64);
    let mut draw = |at: &Coordinate| generator.random_range(-2.0..2.0) * if at.is_logit { 0.2 } else { 1.0 };
    (0..count).map(|_| model.instance().coordinates().iter().map(&mut draw).collect()).collect()
}

fn evaluate(model: &Model, point: &[f64]) -> Evaluation {
    model.evaluate(&Device::cpu(), Precision::F64, point, 1).unwrap()
}

fn unfolded(map: &Map, position: &[f64]) -> (Vec<f64>, f64) {
    let mut point = position.to_vec();
    let log_jacobian = map.unfold(&mut point, 1).unwrap()[0];
    (point, log_jacobian)
}

#[test]
fn every_coupling_has_an_inverse_and_the_jacobian_that_it_claims() {
    for (program, coupling) in
        NORMAL.into_iter().chain(OTHER).flat_map(|it| Coupling::ALL.map(|coupling| (it, coupling)))
    {
        let model = compile(program);
        let map = Map::fit_first(&[coupling], &model.density, model.roles(), &random_points(&model, 8), 0);
        let map = map.unwrap().unwrap();
        for position in random_points(&model, 4) {
            let (mut point, log_jacobian) = unfolded(&map, &position);
            let moved = |at: usize, step: f64| {
                let mut moved = position.clone();
                moved[at] += step;
                unfolded(&map, &moved).0
            };
            let pairs = Vec::from_iter((0..position.len()).map(|at| [moved(at, -1e-6), moved(at, 1e-6)]));
            let slopes = Mat::from_fn(pairs.len(), pairs.len(), |i, j| (pairs[j][1][i] - pairs[j][0][i]) / 2e-6);
            let found = slopes.determinant().ln();
            assert!((found - log_jacobian).abs() < 1e-4, "{program:?} {coupling:?}: {found} {log_jacobian}");
            map.fold(&mut point, 1).unwrap();
            assert!(point.iter().zip(&position).all(|(a, b)| (a - b).abs() < 1e-8), "{program:?} {coupling:?}");
        }
    }
}

#[test]
fn the_density_of_a_position_is_that_of_its_point_times_the_jacobian() {
    for program in NORMAL.into_iter().chain(OTHER) {
        let model = compile(program);
        let mapped = model.with_map(&random_points(&model, 8)).unwrap().unwrap();
        for position in random_points(&model, 6) {
            let unfolded = mapped.unfold(&position, 1).unwrap();
            let own = model.instance().evaluate(&unfolded.points).log_density.unwrap();
            let found = evaluate(&mapped, &position).log_density[0];
            assert!((found - own - unfolded.changes[0]).abs() < 1e-8 * own.abs().max(1.0), "{program:?}");
        }
    }
}

#[test]
fn normal_latents_become_standard_normal() {
    for program in NORMAL {
        let model = compile(program);
        let mapped = model.with_map(&random_points(&model, 8)).unwrap().unwrap();
        for position in random_points(&model, 3) {
            let gradient = evaluate(&mapped, &position).gradient;
            let is_standard = (2..position.len()).all(|at| (gradient[at] + position[at]).abs() < 1e-6);
            assert!(is_standard, "{program:?}: {gradient:?} at {position:?}");
        }
    }
}

#[test]
fn deep_in_a_neck_f32_keeps_its_digits_until_the_position_is_rejected() {
    let model = compile(NORMAL[0]);
    let mapped = model.with_map(&random_points(&model, 8)).unwrap().unwrap();
    let level = |log_scale: f64, precision| {
        let position = [log_scale, 0.0, 1.5, 0.3, -1.0, 0.5, 2.0, -0.7, 1.1];
        mapped.evaluate(&Device::cpu(), precision, &position, 1).unwrap().log_density[0]
    };
    assert!((level(-8.0, Precision::F32) - level(-8.0, Precision::F64)).abs() < 0.01);
    // With a flat prior on the scale, only its own Jacobian is left.
    assert!((level(-20.0, Precision::F64) - level(-12.0, Precision::F64) + 8.0).abs() < 1e-4);
    assert_eq!([level(-20.0, Precision::F32), level(-40.0, Precision::F64)], [f64::NEG_INFINITY; 2]);
}

#[test]
fn crossed_effects_keep_their_shape_deep_in_one_factors_neck() {
    let model = compile((
        "real m; real n; vector[6] x; vector[4] w;",
        "[m, n] ~ std_normal(); x ~ normal(m, s); w ~ normal(n, t); for (i in 1:30) y[i] ~ normal(x[g[i]] + w[k[i] + 1], 1);",
    ));
    let mapped = model.with_map(&random_points(&model, 8)).unwrap().unwrap();
    for scale in 0..2 {
        let mut position = random_points(&model, 1).remove(0);
        position[scale] = -13.0;
        let gradient = evaluate(&mapped, &position).gradient;
        assert!((2..position.len()).all(|at| (gradient[at] + position[at]).abs() < 1e-3), "{gradient:?}");
    }
}

#[test]
fn a_regression_is_no_hierarchy() {
    for likelihood in ["y ~ normal(m + b * to_vector(k), s);", "y ~ student_t(t, m + b * to_vector(g) + y / 9, s);"] {
        assert!(!compile(("real m; real b;", likelihood)).roles().has_latents(), "{likelihood}");
    }
}
