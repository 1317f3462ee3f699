//! Generated quantities that are computed by routines, since tracing their elements would take too much memory.

use gpu_hmc::fit::Role;
use gpu_hmc::internals::exec::Precision;
use gpu_hmc::model::{Model, Options};

fn compile(generated: &str) -> Model {
    let program =
        format!("parameters {{ real x; }} model {{ x ~ std_normal(); }} generated quantities {{ {generated} }}");
    Model::from_text(&program, "{}", Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// The size of the graph of the outputs, once the interpreter has repeated some draws from their random numbers.
#[track_caller]
fn audited_nodes(generated: &str) -> Option<usize> {
    let model = compile(generated);
    for (key, x) in [(1, 0.3), (2, -1.7)] {
        assert_eq!(model.audit(&[x], -0.5 * x * x, Precision::F64, key).unwrap().discrepancy, None, "{generated}");
        assert!(model.outputs(&[x], &[key], Role::Generated).unwrap().concat().iter().all(|it| it.is_finite()));
    }
    model.instance().outputs().unwrap().map(|outputs| outputs.graph.nodes.len())
}

#[test]
fn additions_at_random_positions_take_a_few_nodes_each() {
    for (container, addition) in [
        ("array[500] int h = zeros_int_array(500);", "h[k] += 1;"),
        ("array[500] int h = zeros_int_array(500);", "if (k % 3 > 0) h[k] = h[k] + k % 5;"),
        ("matrix[3, 500] h = rep_matrix(x, 3, 500);", "h[1 + n % 3, k] += x * n;"),
        ("array[500] vector[2] h = rep_array([1, 2]', 500);", "h[k, 1 + k % 2] += x; if (n == 200) h[7, 1] = 0;"),
    ] {
        let generated = format!("{container} for (n in 1:400) {{ int k = discrete_range_rng(1, 500); {addition} }}");
        assert!(audited_nodes(&generated).unwrap() < 50 * 400, "{generated}");
    }
}

#[test]
fn many_other_writes_at_random_positions_are_interpreted() {
    let generated = "vector[2000] h = zeros_vector(2000); for (n in 1:2000) h[discrete_range_rng(1, 2000)] = x;";
    assert_eq!(audited_nodes(generated), None);
}

#[test]
fn a_long_sort_takes_a_few_nodes_for_each_value() {
    for count in [33, 64, 100, 1000] {
        let generated = format!(
            "vector[{count}] v = round(9 * sin(x * linspaced_vector({count}, 1, {count})));
             vector[{count}] up = sort_asc(v), down = sort_desc(v);
             array[{count}] int first = sort_indices_asc(v), last = sort_indices_desc(v), again = sort_desc(first);
             array[2] real quartiles = quantile(v + x * sin(v), {{0.25, 0.75}}); real least = v[first[1]];"
        );
        assert!(audited_nodes(&generated).unwrap() < 50 * count);
    }
}

#[test]
fn a_draw_among_many_categories_follows_their_weights() {
    const DRAWS: usize = 20_000;
    let model = compile("int k = categorical_rng(linspaced_vector(40, 1, 40) / 820);");
    let drawn = model.outputs(&[0.0; DRAWS], &Vec::from_iter(0..DRAWS as u64), Role::Generated).unwrap().remove(1);
    for category in (1..=40).map(f64::from) {
        let expected = DRAWS as f64 * category / 820.0;
        let count = drawn.iter().filter(|&&k| k == category).count() as f64;
        assert!((count - expected).abs() < 5.0 * expected.sqrt(), "{count} draws of {category}");
    }
}
