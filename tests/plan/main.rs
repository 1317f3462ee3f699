//! The folded plan against direct evaluation of the graph that it came from.

mod generate;

use std::convert::Infallible;

use gpu_hmc::internals::Batch;
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::internals::graph::{self, Graph, Real, select};
use gpu_hmc::internals::plan::{self, Density};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const POINTS: usize = 3;

fn record(dimension: usize, function: impl FnOnce(&[Real]) -> Vec<Real>) -> Graph {
    let inputs = || (0..dimension).map(graph::input).collect::<Vec<_>>();
    let Ok(graph) = Graph::record(|| Ok::<_, Infallible>(function(&inputs())));
    graph
}

/// The outputs by the host's arithmetic, with no folding; `None` where a check fails.
fn direct(graph: &Graph, point: &[f64]) -> Option<Vec<f64>> {
    let values = graph.replay_nodes(&point.iter().map(|&x| x.into()).collect::<Vec<_>>());
    let value = |&operand| graph.value(operand, &values).known().unwrap();
    graph.checks.iter().all(|check| value(check) != 0.0).then(|| graph.outputs.iter().map(value).collect())
}

fn random_points(dimension: usize, seed: u64) -> Vec<f64> {
    let mut random = Pcg64::seed_from_u64(seed);
    (0..dimension * POINTS).map(|_| random.random_range(-1.0..1.0)).collect()
}

fn point(points: &[f64], at: usize) -> Vec<f64> {
    points.iter().skip(at).step_by(POINTS).copied().collect()
}

/// Checks the plan's value against the graph's, and its gradient against the graph's differences along random lines.
fn assert_density_matches(graph: &Graph, dimension: usize, device: &Device, team: usize, seed: u64) {
    let density = Density::new(graph.clone(), dimension, Vec::new());
    let code = density.code(team, false).unwrap();
    let points = random_points(dimension, seed);
    let found = Batch::density(&code, device, Precision::F64, dimension, dimension).map(&points, &[0; POINTS]).unwrap();
    for at in 0..POINTS {
        let (centre, value) = (point(&points, at), found[0][at] + density.offset);
        let Some(&[expected]) = direct(graph, &centre).as_deref() else {
            assert_eq!(value, f64::NEG_INFINITY, "seed {seed}: a failed check must reject");
            continue;
        };
        assert!((value - expected).abs() <= 1e-9 * (1.0 + expected.abs()), "seed {seed}: {value} against {expected}");
        let line = point(&random_points(dimension, !seed), at);
        let slope: f64 = line.iter().zip(&found[1..]).map(|(step, partial)| step * partial[at]).sum();
        let along = |step: f64| {
            let moved: Vec<_> = centre.iter().zip(&line).map(|(x, d)| Real::from(x + step * d)).collect();
            graph.replay(&moved)[0].known().unwrap()
        };
        // A branch may switch within the longer step.
        let agrees = |step: f64| {
            let difference = (along(step) - along(-step)) / (2.0 * step);
            (slope - difference).abs() <= 1e-5 * (1.0 + slope.abs()) + 1e-14 * expected.abs() / step
        };
        assert!(agrees(1e-6) || agrees(1e-8), "seed {seed}: slope {slope} against {}", (along(1e-6) - expected) / 1e-6);
    }
}

fn assert_generated_densities_match(seeds: std::ops::Range<u64>, device: &Device, team: usize) {
    for seed in seeds {
        let dimension = generate::dimension(seed);
        let graph = record(dimension, |inputs| vec![graph::sum(generate::program(seed, inputs))]);
        assert_density_matches(&graph, dimension, device, team, seed);
    }
}

#[test]
fn generated_densities_match_their_graphs() {
    assert_generated_densities_match(0..400, &Device::cpu(), 1);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn generated_densities_match_their_graphs_on_an_adapter() {
    assert_generated_densities_match(400..412, &Device::gpu().unwrap(), 1);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn teams_compute_the_same_densities() {
    assert_generated_densities_match(500..512, &Device::gpu().unwrap(), 4);
    assert_generated_densities_match(512..524, &Device::gpu().unwrap(), 32);
}

/// With `bend`, only the reverse pass is linear. Six columns of data make one load of four and two of one.
fn autoregression(rows: usize, bend: bool) -> Graph {
    record(rows + 2, |inputs| {
        let mut level = inputs[0];
        let mut terms = Vec::new();
        for (row, &shock) in inputs[2..].iter().enumerate() {
            let datum = |column: usize| ((row * (column + 2)) as f64).sin() + 2.0;
            level = (if bend { level.tanh() } else { level }) * inputs[1] - shock / datum(0);
            terms.push(
                ((level * datum(1) + datum(2)).tanh() * datum(3) + datum(4)).sin() * datum(5) + datum(6) * level.exp(),
            );
        }
        vec![graph::sum(terms)]
    })
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn teams_share_linear_recurrences() {
    for (rows, bend, team) in [(50, false, 64), (61, true, 4), (300, false, 32), (129, true, 32)] {
        let graph = autoregression(rows, bend);
        let code = Density::new(graph.clone(), rows + 2, Vec::new()).code(team, false).unwrap();
        assert!(code.source.contains("team_carry(") && code.source.contains("data_quad("), "{}", code.source);
        assert_density_matches(&graph, rows + 2, &Device::gpu().unwrap(), team, rows as u64);
    }
}

/// Each of `layers` columns of weights meets every row of data, in sizes that leave parts of tiles and of eights.
fn assert_wide_products_match(device: &Device) {
    for (rows, width, layers) in [(16, 48, 1), (131, 53, 1), (300, 61, 3), (40, 10, 4)] {
        let graph = record(width * layers, |weights| {
            let mut random = Pcg64::seed_from_u64(8);
            let row = |_| {
                let x: Vec<Real> = (0..width).map(|_| random.random_range(-0.3..0.3).into()).collect();
                let means: Vec<_> = weights.chunks(width).map(|column| graph::dot(&x, column)).collect();
                graph::sum(means.iter().map(|mean| mean.exp())).log1p() * means[random.random_range(0..layers)].sin()
            };
            vec![graph::sum((0..rows).map(row))]
        });
        let source = code_of(&graph, width * layers).source;
        assert!(source.contains(if width >= 48 { "data_product(" } else { "data_dot(" }), "{source}");
        assert_density_matches(&graph, width * layers, device, 1, 9);
    }
}

#[test]
fn wide_products_match_their_graphs() {
    Device::cpu_targets().iter().for_each(assert_wide_products_match);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn wide_products_match_their_graphs_on_an_adapter() {
    assert_wide_products_match(&Device::gpu().unwrap());
}

#[test]
fn generated_results_match_their_graphs() {
    for seed in 1000..1200 {
        let dimension = generate::dimension(seed);
        let graph = record(dimension, |inputs| generate::program(seed, inputs));
        let points = random_points(dimension, seed);
        let code = plan::results(graph.clone(), dimension);
        let found = Batch::results(&code, dimension, graph.outputs.len()).map(&points, &[0; POINTS]).unwrap();
        for at in 0..POINTS {
            let expected = direct(&graph, &point(&points, at));
            assert_eq!(found[0][at] == 1.0, expected.is_some(), "seed {seed}");
            for (column, expected) in found[1..].iter().zip(expected.unwrap_or_default()) {
                assert!((column[at] - expected).abs() <= 1e-9 * (1.0 + expected.abs()), "seed {seed}");
            }
        }
    }
}

fn regression(rows: usize, term: impl Fn(usize, Real, Real) -> Real) -> Graph {
    record(5, |q| {
        let mut random = Pcg64::seed_from_u64(7);
        let precision = q[4].exp();
        let row = |at| {
            let x = [(); 4].map(|_| Real::from(random.random_range(-1.0..1.0)));
            term(at, graph::dot(&x, &q[..4]), precision)
        };
        vec![graph::sum((0..rows).map(row))]
    })
}

fn code_of(graph: &Graph, dimension: usize) -> plan::Code {
    Density::new(graph.clone(), dimension, Vec::new()).code(1, false).unwrap()
}

#[test]
fn the_shader_does_not_grow_with_the_data() {
    let logistic = |rows| code_of(&regression(rows, |_, mean, scale| -(mean * scale).log1p_exp()), 5);
    // Both are long enough to be cut into slices.
    let [short, long] = [20_000, 200_000].map(logistic);
    assert_eq!(short.source.lines().count(), long.source.lines().count());
    assert_eq!(short.work_slots, long.work_slots);
}

#[test]
fn linear_gaussian_terms_collapse_to_sufficient_statistics() {
    let gaussian = |rows| regression(rows, |at, mean, scale| -0.5 * ((at as f64 % 7.0 - mean) * scale).square());
    assert_eq!(code_of(&gaussian(300), 5).cost.operations(), code_of(&gaussian(30_000), 5).cost.operations());
    assert_density_matches(&gaussian(3_000), 5, &Device::cpu(), 1, 1);
}

#[test]
fn collapsing_keeps_a_predictor_that_is_nearly_constant() {
    let graph = record(2, |q| {
        let residual = |at: i32| f64::from(at % 3) - (q[0] + q[1] * (1.0 + f64::from(at) * 1e-11));
        vec![graph::sum((0..1000).map(|at| -residual(at).square()))]
    });
    let density = Density::new(graph.clone(), 2, Vec::new());
    let point = [-1e8, 1e8];
    let found = Batch::density(&code_of(&graph, 2), &Device::cpu(), Precision::F64, 2, 2).map(&point, &[0]).unwrap();
    assert!((found[0][0] + density.offset - direct(&graph, &point).unwrap()[0]).abs() < 1e-3);
}

#[test]
fn identical_rows_are_merged() {
    let counts =
        |rows: i32| record(1, |q| vec![graph::sum((0..rows).map(|at| (q[0] * f64::from(at % 5)).log1p_exp()))]);
    assert_eq!(code_of(&counts(1_000), 1).cost.operations(), code_of(&counts(10_000), 1).cost.operations());
    assert_density_matches(&counts(1_000), 1, &Device::cpu(), 1, 2);
}

#[test]
fn a_branch_not_taken_gives_no_nan() {
    for rows in [2, 500] {
        let graph = record(rows, |q| {
            // The root has two users, so with many rows it gets a slot and its adjoint passes through memory.
            let roots: Vec<_> = q.iter().map(|x| x.sqrt()).collect();
            let term = |at: usize| select(q[at].gt(0.0), roots[at].ln(), q[at]);
            let other = |at: usize| select(q[at].gt(0.5), roots[at].exp(), 0.0);
            vec![graph::sum((0..rows).map(term).chain((0..rows).map(other)))]
        });
        assert_density_matches(&graph, rows, &Device::cpu(), 1, 3);
    }
}

#[test]
fn random_draws_are_uniform_and_differ_by_key_call_and_pass() {
    let graph = record(0, |_| {
        let passes = graph::iterate(2, &[Real::ZERO; 2], |state| (vec![state[1], graph::uniform()], Real::ONE));
        vec![graph::uniform(), graph::uniform(), passes[0], passes[1]]
    });
    let mut random = Pcg64::seed_from_u64(4);
    let keys: Vec<u64> = (0..40_000).map(|_| random.random()).collect();
    let draws = Batch::results(&plan::results(graph, 0), 0, 4).map(&[], &keys).unwrap().split_off(1);
    let mean = |values: &mut dyn Iterator<Item = f64>| values.sum::<f64>() / keys.len() as f64;
    let error = (keys.len() as f64).sqrt().recip();
    for (at, left) in draws.iter().enumerate() {
        assert!((mean(&mut left.iter().copied()) - 0.5).abs() < 5.0 * error / 12f64.sqrt());
        for (other, right) in draws.iter().enumerate() {
            let correlation = 12.0 * mean(&mut left.iter().zip(right).map(|(x, y)| (x - 0.5) * (y - 0.5)));
            assert!((correlation - f64::from(at == other)).abs() < 5.0 * error, "{at} and {other}: {correlation}");
        }
    }
}

#[test]
fn a_constant_density_has_no_gradient() {
    assert_density_matches(&record(3, |_| vec![Real::from(2.5)]), 3, &Device::cpu(), 1, 5);
}

#[test]
fn terms_that_share_a_value_store_nothing() {
    let poisson = |rows| regression(rows, |at, mean, _| mean * (at % 4) as f64 - mean.exp());
    assert_eq!(code_of(&poisson(500), 5).work_slots, code_of(&poisson(5_000), 5).work_slots);
    assert_density_matches(&poisson(500), 5, &Device::cpu(), 1, 6);
}
