//! Programs and data that must be refused, quickly and with the cause and the place.

use std::collections::BTreeSet;

use gpu_hmc::internals::trace::library::Library;
use gpu_hmc::model::Options;

use crate::{bind, bind_with};

fn assert_refused_with(program: &str, data: &str, options: Options, words: &str) {
    let outcome = bind_with(program, data, options).and_then(|instance| instance.density().and(instance.outputs()));
    let message = outcome.map(drop).expect_err(program).to_string();
    assert!(message.contains(words) && message.contains("model.stan:1:"), "{program}\ngave: {message}");
}

fn assert_refused(cases: &[(&str, &str)]) {
    cases.iter().for_each(|(program, words)| assert_refused_with(program, "{}", Options::default(), words));
}

#[test]
fn data_outside_their_constraints_are_named() {
    for (declaration, value, words) in [
        ("array[2] matrix<lower=0>[1, 2] x", "[[[1, 2]], [[3, -4]]]", "`x[2,1,2]` is -4, but must be at least 0"),
        ("int<upper=1> x", "2", "`x` is 2, but must be at most 1"),
        ("real<lower=0> x", "NaN", "`x` is nan"),
        ("array[1] simplex[2] x", "[[0.5, 0.6]]", "`x[1]` sums to 1.1"),
        ("ordered[2] x", "[1, 1]", "not ordered"),
        ("positive_ordered[2] x", "[-1, 1]", "at least 0"),
        ("unit_vector[2] x", "[1, 1]", "not a unit vector"),
        ("sum_to_zero_vector[2] x", "[1, 1]", "must sum to 0"),
        ("sum_to_zero_matrix[2, 2] x", "[[1, 1], [-1, -1]]", "row 1 of `x`"),
        ("row_stochastic_matrix[2, 2] x", "[[1, 1], [0, 0]]", "row 1 of `x`"),
        ("column_stochastic_matrix[2, 2] x", "[[1, 0], [1, 0]]", "column 1 of `x`"),
        ("cov_matrix[2] x", "[[1, 2], [2, 1]]", "not positive definite"),
        ("cov_matrix[2] x", "[[1, 0], [0.5, 1]]", "not symmetric"),
        ("corr_matrix[2] x", "[[1, 0], [0, 2]]", "not a correlation matrix"),
        ("cholesky_factor_cov[2] x", "[[1, 1], [0, 1]]", "not lower triangular"),
        ("cholesky_factor_corr[2] x", "[[1, 0], [1, 1]]", "row 2 of `x`"),
        ("tuple(real, real<lower=1>) x", r#"{"1": 0, "2": 0}"#, "`x.2` is 0"),
    ] {
        assert_refused_with(
            &format!("data {{ {declaration}; }}"),
            &format!("{{\"x\": {value}}}"),
            Options::default(),
            words,
        );
    }
}

#[test]
fn mistakes_that_need_the_data_are_found_before_sampling() {
    assert_refused(&[
        ("parameters { vector[2] v; } model { target += v[0]; }", "`v`: index 0 is out of range"),
        ("parameters { vector[2] v; } model { int i; target += v[i]; }", "has not been given a value"),
        ("parameters { vector[2] v; } model { target += v[1:3]; }", "index 3"),
        ("parameters { vector[2] v; } model { vector[3] w = v; }", "size 2 to a place of size 3"),
        ("parameters { vector[2] v; } model { target += v + [1, 2, 3]'; }", "must match"),
        ("parameters { matrix[2, 3] m; } model { target += m * m; }", "must match"),
        ("parameters { vector[2] v; } generated quantities { real x = v[3]; }", "index 3"),
        ("parameters { real<lower=1, upper=0> x; }", "lower bound"),
        ("parameters { simplex[0] x; }", "size 0"),
        ("parameters { vector[-1] x; }", "must not be negative"),
        ("transformed data { int x = 1 %/% 0; }", "divided by zero"),
        ("transformed data { int x = 100000 * 100000; }", "overflowed"),
        ("transformed data { real<lower=0> x = -1; }", "at least 0"),
        ("transformed data { print(\"hint\"); fatal_error(\"stop\"); }", "hint"),
    ]);
}

#[test]
fn what_cannot_be_traced_is_refused_in_the_model() {
    assert_refused(&[
        ("parameters { real x; } model { vector[1 + (x > 0)] v; }", "depends on a parameter"),
        ("parameters { vector[2] v; } model { target += v[1:1 + (v[1] > 0)]; }", "depends on a parameter"),
        (
            "functions { real f(real x) { return x < 1 ? x : f(x / 2); } } parameters { real x; } model { target += f(x); }",
            "recursion depends on a parameter",
        ),
        ("parameters { real a; int<lower=0, upper=(a > 0)> k; }", "depend on another parameter"),
    ]);
    let options = Options { keep_bounds: true, ..Options::default() };
    assert_refused_with("parameters { real a; real<lower=a> b; }", "{}", options, "--bounds transform");
}

#[test]
fn limits_stop_what_would_exhaust_the_machine() {
    assert_refused(&[
        ("transformed data { while (1) {} }", "endless"),
        ("transformed data { vector[1] v = [1]'; while (1) { vector[100000] w; } }", "endless"),
        ("parameters { vector[2000000000] v; }", "too large"),
        ("transformed data { array[100000, 100000] vector[0] v; }", "too large"),
        ("transformed data { real x = sum(rep_matrix(1, 100000, 100000)); }", "too large"),
        ("transformed data { real x = sum(ones_vector(100000) * ones_row_vector(100000)); }", "too large"),
        ("functions { int f(int n) { return f(n + 1); } } transformed data { int x = f(0); }", "too deep"),
    ]);
}

#[test]
fn deep_recursion_and_nesting_fit_the_stack() {
    let recursive = "functions { int f(int n) { if (n == 0) return 0; return 1 + f(n - 1); } } transformed data { print(f(9000)); }";
    assert_eq!(bind(recursive).printed(), "9000\n");
    let nested = format!("{}f(n + 1){}", "abs(".repeat(200), ")".repeat(200));
    let program = format!("functions {{ int f(int n) {{ return {nested}; }} }} transformed data {{ int x = f(0); }}");
    assert!(bind_with(&program, "{}", Options::default()).is_err_and(|error| error.to_string().contains("too deep")));
}

#[test]
fn what_is_unsupported_is_refused_only_if_it_can_be_reached() {
    let functions = "functions { real f(real x) { return wiener_lcdf_unnorm(x, 1, 0.1, 0.5, 0); } }";
    bind(&format!("{functions} parameters {{ real x; }}"));
    assert_refused(&[
        (
            &format!("{functions} generated quantities {{ real x = 0 ? f(1) : 0; }}"),
            "`wiener_lcdf_unnorm` is not supported",
        ),
        ("transformed data { complex z = acos(2i); }", "`acos` of complex numbers is not supported"),
        ("parameters { complex_matrix[2, 2] z; }", "not supported"),
    ]);
}

#[test]
fn the_manual_lists_exactly_the_missing_functions() {
    let manual = include_str!("../../docs/stan.md");
    let section = manual.split("\n## ").find(|section| section.starts_with("Missing functions")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with('|'));
    let listed: BTreeSet<_> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).map(String::from).collect();
    let names = gpu_hmc::internals::stan::library_names().map(String::from);
    assert_eq!(names.filter(|name| !Library::has(name)).collect::<BTreeSet<_>>(), listed);
}
