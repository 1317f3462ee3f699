//! Seeded programs with the structures that real models have: maps, indexing, products, sums, recurrences and loops.

use gpu_hmc::internals::graph::{self, Real, select};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

pub fn dimension(seed: u64) -> usize {
    [1, 3, 8, 20, 70][seed as usize % 5]
}

/// The terms of a program over these inputs.
pub fn program(seed: u64, inputs: &[Real]) -> Vec<Real> {
    // The points come from the seed itself, and data equal to them would sit exactly on a branch.
    let mut random = Pcg64::new(seed.into(), 1);
    let mut vectors = vec![inputs.to_vec(), vec![inputs[0]]];
    let mut terms = Vec::new();
    for statement in 0..random.random_range(2..8) {
        graph::set_context(statement);
        let [x, y] = [(); 2].map(|_| vectors.choose(&mut random).unwrap().clone());
        let length = *[1, 2, 9, 40, 130].choose(&mut random).unwrap();
        let made = vector(&mut random, &x, &y, length);
        if random.random_bool(0.5) {
            terms.extend(&made);
        }
        vectors.push(made);
    }
    terms.extend(vectors.pop().unwrap());
    terms
}

fn vector(random: &mut Pcg64, x: &[Real], y: &[Real], length: usize) -> Vec<Real> {
    let kind = random.random_range(0..15);
    let data: Vec<Real> = (0..length * x.len()).map(|_| random.random_range(-1.0..1.0).into()).collect();
    let picks: Vec<_> = (0..length).map(|_| *x.choose(random).unwrap()).collect();
    let other = |at: usize| y[at % y.len()];
    let mut state = [other(0), x[0]];
    let entry = |at: usize| match kind {
        0 => (picks[at] * other(at) + data[at]).tanh(),
        1 => (picks[at] - other(at)).log1p_exp() / (other(0).square() + 1.0),
        2 => graph::dot(&data[at * x.len()..][..x.len()], x) * 0.3 + other(at),
        3 => graph::sum((0..=at).map(|k| picks[k] * other(at - k))).atan(),
        4 => {
            state[0] = (state[0] * picks[at] + data[at]).sin();
            state[0]
        }
        5 => {
            // Two sites that depend on each other, of which only the end is kept.
            state = [(state[0] + state[1] * data[at]).cos(), (state[1] - state[0] * picks[at]).inv_logit()];
            if at + 1 == length { state[0] * state[1] } else { data[at] }
        }
        6 => select(picks[at].gt(data[at]), (picks[at] - data[at]).log1p().sqrt(), other(at)),
        7 => graph::gather((other(at).inv_logit() * (x.len() as f64 - 0.01)).floor(), x) * data[at],
        8 => -0.5 * ((data[at] - (picks[at] + y[0] * data[length - 1 - at])) * x[0].inv_logit()).square(),
        9 => {
            let step = |state: &[Real]| {
                let next = state[0] * picks[at].tanh() * 0.5;
                (vec![next, state[1] + next * other(at)], next.abs().gt(1e-13))
            };
            graph::iterate(60, &[Real::ONE, data[at]], step)[1]
        }
        10 => {
            let value = picks[at] + other(at);
            let reason = graph::Reason::next(graph::Severity::Rejection);
            graph::require(value.lt(1.9), reason);
            graph::require((other(at) - 1.9).lt(picks[at]), reason);
            value.sin()
        }
        11 => {
            state[0] += picks[at].cos() * data[at];
            if at + 1 == length { state[0].tanh() } else { picks[at] }
        }
        12 => picks[at].sin().with_partials(&[(picks[at], picks[at].cos())]).max(other(at).cos() - 0.3),
        13 => (x[0] * (at % 3) as f64).cos(),
        _ => (0..at % 23).fold(picks[at], |value, k| (value * data[k]).cos()),
    };
    (0..length).map(entry).collect()
}
