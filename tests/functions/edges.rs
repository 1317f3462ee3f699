//! The ends of supports, arguments outside their domains, and which terms `~` drops.

use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::Model;
use gpu_hmc::model::Options;

use crate::{compile, last_column, on_parameter};

const INFINITY: f64 = f64::INFINITY;

/// The expression's value on data, and in a kernel where its literals with a decimal point depend on a parameter.
fn both_values(expression: &str) -> [f64; 2] {
    [expression.to_owned(), on_parameter(expression)].map(|expression| {
        let program = format!("parameters {{ real p; }} generated quantities {{ real y = {expression}; }}");
        last_column(&compile(&program), 1)[0]
    })
}

#[test]
fn the_ends_of_supports_have_their_limits() {
    let cases = [
        ("uniform_lpdf(2.0 | 0.0, 1.0)", -INFINITY),
        ("uniform_lpdf({0.5, 2.0} | 0.0, 1.0)", -INFINITY),
        ("log_mix(0.5, uniform_lpdf(2.0 | 0.0, 1.0), uniform_lpdf(2.0 | 0.0, 4.0))", 0.125_f64.ln()),
        ("log_mix(0.5, inv_gamma_lpdf(-1.0 | 2.0, 1.0), 0.0)", 0.5_f64.ln()),
        ("pareto_lpdf(0.5 | 1.0, 2.0)", -INFINITY),
        ("weibull_lpdf(-0.5 | 1.5, 2.0)", -INFINITY),
        ("weibull_lpdf(0 | 1.0, 2.0)", 0.5_f64.ln()),
        ("lognormal_lpdf(0 | 0.0, 1.0)", -INFINITY),
        ("lognormal_lpdf(0.0 | 0.0, 1.0)", -INFINITY),
        ("beta_lpdf(0.0 | 1, 2.0)", 2.0_f64.ln()),
        ("beta_binomial_lpmf(11 | 10, 1.0, 2.0)", -INFINITY),
        ("discrete_range_lpmf(9 | 1, 8)", -INFINITY),
        ("bernoulli_lpmf({0, 0} | 0.0)", 0.0),
        ("bernoulli_lpmf(1 | 0.0)", -INFINITY),
        ("bernoulli_logit_lpmf(1 | positive_infinity())", 0.0),
        ("binomial_lpmf({0, 5} | 5, {0.0, 1.0})", 0.0),
        ("binomial_lpmf(binomial_rng(5, 0.0) | 5, 0.0)", 0.0),
        ("poisson_lpmf(0 | 0.0)", 0.0),
        ("poisson_lpmf(2 | 0.0)", -INFINITY),
        ("poisson_log_lpmf(0 | negative_infinity())", 0.0),
        ("multinomial_lpmf({3, 0} | [1.0, 0.0]')", 0.0),
        ("categorical_lpmf(categorical_rng([0.0, 1.0, 0.0]') | [0.25, 0.5, 0.25]')", 0.5_f64.ln()),
        ("normal_lpdf(rep_vector(1.0, 0) | 0.0, 1.0)", 0.0),
        ("normal_lcdf(positive_infinity() | 0.0, 1.0)", 0.0),
        ("student_t_lccdf(negative_infinity() | 3.0, 0.0, 1.0)", 0.0),
        ("gamma_lcdf(0.0 | 2.0, 1.0)", -INFINITY),
        ("weibull_lccdf(0.0 | 2.0, 1.0)", 0.0),
        ("beta_lccdf(1.0 | 2.0, 3.0)", -INFINITY),
        ("uniform_cdf(3.0 | 0.0, 1.0)", 1.0),
        ("pareto_cdf(0.5 | 1.0, 2.0)", 0.0),
        ("poisson_lcdf(-1 | 2.0)", -INFINITY),
        ("poisson_lcdf(0 | 0.0)", 0.0),
        ("binomial_lccdf(12 | 10, 0.3)", -INFINITY),
        ("binomial_cdf(3 | 10, 1.0)", 0.0),
        ("yule_simon_cdf(0 | 2.0)", 0.0),
        ("poisson_rng(0.0) + binomial_rng(7, 0.0) + binomial_rng(0, 0.5)", 0.0),
        ("binomial_rng(7, 1.0) + hypergeometric_rng(5, 2, 3)", 9.0),
        ("multinomial_rng([0.0, 1.0, 0.0]', 6)[2]", 6.0),
        ("log_sum_exp(log(0.0), log(0.0))", -INFINITY),
        ("log_diff_exp(1.5, log(0.0))", 1.5),
        ("lmultiply(0.0, 0.0)", 0.0),
        ("inv_Phi(0.0) - inv_Phi(1.0)", -INFINITY),
        ("inv_inc_beta(2.0, 3.0, 0.0) + inv_inc_beta(2.0, 3.0, 1.0)", 1.0),
        ("fmax(not_a_number(), 1.5) + fmin(2.0, not_a_number())", 3.5),
        ("round(2.5) - round(-0.5) + round(0.49999999999999994)", 4.0),
        ("modified_bessel_first_kind(0, 0.0) + bessel_first_kind(0, 0.0) + bessel_first_kind(2, 0.0)", 2.0),
        ("falling_factorial(3.0, 5)", 0.0),
        ("floor(log10(1000)) + floor(log2(8)) + floor(cbrt(27))", 9.0),
    ];
    let is_right = |found: &f64, wanted: f64| *found == wanted || (found - wanted).abs() < 1e-13;
    let results = cases.map(|(expression, wanted)| (expression, both_values(expression), wanted));
    let wrong: Vec<_> =
        results.iter().filter(|(_, found, wanted)| !found.iter().all(|x| is_right(x, *wanted))).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

const REFUSED: [(&str, &str); 14] = [
    ("normal_lpdf(0 | 0, -1.0)", "the scale is -1, but must be positive"),
    ("gamma_lpdf({1.0, -2.0} | 2, 1)", "the outcome[2] is -2, but must be positive"),
    ("bernoulli_lpmf(1 | 1.5)", "the probability is 1.5, but must be between 0 and 1"),
    ("uniform_lpdf(0 | 2.0, 1)", "the lower bound must be less than the upper"),
    ("pareto_type_2_lcdf(0.5 | 1, 1, 1)", "the outcome must be at least the location"),
    ("weibull_lccdf(-1.0 | 1, 1)", "the outcome is -1, but must be at least 0"),
    ("ordered_logistic_lpmf(1 | 0, [1.0, 0.5]')", "not ordered"),
    ("multi_normal_lpdf([0, 0]' | [0, 0]', [[1, 2], [2, 1.0]])", "not positive definite"),
    ("wishart_lpdf(identity_matrix(3) | 1.5, identity_matrix(3))", "must be greater than 2"),
    ("poisson_rng(1.0e12)", "within the range of an int"),
    ("gamma_rng(-1.0, 1)", "the shape is -1"),
    ("gamma_p(-1.0, 1)", "must be positive"),
    ("log1m(1.5)", "the argument is 1.5"),
    ("hypergeometric_pFq([1, 2, 3]', [4]', 0.5)", "does not converge"),
];

fn refusal(expression: &str) -> String {
    let program = format!("transformed data {{ real y = {expression}; }} parameters {{ real x; }}");
    Model::from_text(&program, "{}", Options::default()).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn bad_data_is_refused_with_the_reason() {
    let only_on_data = [
        ("normal_lpdf({1, 2} | {1, 2, 3}, 1)", "sizes 2 and 3"),
        ("normal_lpdf(not_a_number() | 0, 1)", "the outcome is nan"),
        ("binomial_lpmf(6 | 5, 0.5)", "at most the number of trials"),
        ("categorical_lpmf(0 | [0.5, 0.5]')", "must be from 1 to 2"),
        ("categorical_lpmf(1 | [0.5, 0.6]')", "must sum to 1"),
        ("poisson_log_glm_lpmf({1} | [[1, 2]], 0, [1]')", "must match"),
        ("multi_normal_lpdf([0]' | [0, 0]', identity_matrix(2))", "must match"),
        ("lkj_corr_rng(-1, 1)[1, 1]", "the size is -1"),
        ("choose(60, 30)", "within the range of an int"),
    ];
    for (expression, reason) in REFUSED.into_iter().chain(only_on_data) {
        let message = refusal(expression);
        assert!(message.contains(reason), "{expression}: {message}");
    }
}

#[test]
fn bad_arguments_that_depend_on_parameters_give_no_number() {
    for (expression, _) in REFUSED {
        let traced = on_parameter(expression);
        let program = format!("parameters {{ real p; }} generated quantities {{ real y = {traced}; }}");
        assert!(last_column(&compile(&program), 1)[0].is_nan(), "{expression}");
    }
}

#[test]
fn a_sampling_statement_drops_the_terms_that_stan_drops() {
    // From stanli, at x = 1.5.
    let cases = [
        ("x ~ normal(1, 2);", -0.031250000000),
        ("{1, 3} ~ normal(0, x);", -3.033152438439),
        ("2 ~ normal(0, 3);", 0.000000000000),
        ("x ~ gamma(3, 2);", -2.189069783784),
        ("2 ~ gamma(x, 3);", 2.115274260917),
        ("x ~ student_t(3, 0, 2);", -0.343700513853),
        ("{2, 5} ~ poisson(x);", -0.161744243243),
        ("3 ~ binomial_logit(8, x);", -9.111306223862),
        ("x / 2 ~ beta(2, 3);", -3.060270794692),
        ("[x, 1]' ~ multi_normal([0, 0]', [[2, 1], [1, 2]]);", -0.583333333333),
        ("softmax([x, 0]') ~ dirichlet([2, 3]');", -3.604239833948),
        ("x ~ lognormal(1, 2);", -1.368587608522),
        ("3 ~ neg_binomial_2(2, x);", -4.246476356817),
        ("1100 ~ poisson_log(x);", 1645.518310929662),
        ("1100 ~ binomial_logit(2300, x);", -2263.250539360331),
        ("{1, 4} ~ neg_binomial_2_log_glm([[1], [2]], x, [0.5]', 3);", -16.404013172718),
        ("{1, 4} ~ neg_binomial_2_log_glm([[1], [2]], 1, [0.5]', x);", -10.787815591196),
        ("{2, 0, 5} ~ dirichlet_multinomial([x, 1, 2]');", -2.536059472070),
        ("x ~ weibull(2, 3);", 0.155465108108),
    ];
    for (statement, wanted) in cases {
        let model = compile(&format!("parameters {{ real x; }} model {{ {statement} }}"));
        let found = model.evaluate(&Device::cpu(), Precision::F64, &[1.5], 1).unwrap().log_density[0];
        assert!((found - wanted).abs() < 1e-11, "{statement} gives {found}, not {wanted}");
    }
}
