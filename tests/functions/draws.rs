//! Each `_rng` function against its cdf, or a multivariate one against the cdf of a margin.

use crate::{compile, last_column, on_parameter};

/// Families whose own cdf judges their draws, each with ordinary and then extreme arguments.
const CONTINUOUS: &str = "
normal: -0.4, 1.3; 1.0e6, 1.0e-3
skew_normal: -0.4, 1.3, 2.0; 0.0, 1.0, -300.0
exp_mod_normal: -0.4, 1.3, 0.8; 0.0, 1.0, 1.0e-4
student_t: 3.5, -0.4, 1.3; 0.05, 0.0, 1.0; 1.0e9, 0.0, 1.0
cauchy: -0.4, 1.3
double_exponential: -0.4, 1.3
skew_double_exponential: -0.4, 1.3, 0.3; 0.0, 1.0, 0.999
logistic: -0.4, 1.3
gumbel: -0.4, 1.3
exponential: 1.3; 1.0e-30
gamma: 2.5, 1.3; 1.0, 1.0; 0.001, 0.001; 1.0e9, 2.0
chi_square: 4.5; 0.01
inv_gamma: 2.5, 1.3; 0.01, 0.01
inv_chi_square: 4.5
scaled_inv_chi_square: 4.5, 1.3
lognormal: -0.4, 1.3; 0.0, 50.0
weibull: 2.5, 1.3; 0.02, 1.0
frechet: 2.5, 1.3; 300.0, 1.0
rayleigh: 1.3
pareto: 1.3, 2.5; 1.0, 0.05
pareto_type_2: -0.4, 1.3, 2.5; 0.0, 1.0, 1.0e9
uniform: -0.4, 1.3
beta: 2.5, 1.3; 0.002, 0.003; 1.0e7, 3.0e7
beta_proportion: 0.4, 5.5
von_mises: 0.0, 1.3; 0.0, 1.0e-12; 0.5, 1.0e12";

const DISCRETE: &str = "
bernoulli: 0.3; 0.999
binomial: 10, 0.4; 60, 0.34; 41, 0.5; 300, 0.97; 2000000000, 0.3; 2000000000, 1.0e-9
poisson: 2.5; 0.002; 19.9; 20.0; 1.0e9
neg_binomial: 2.5, 0.8; 0.01, 0.01
neg_binomial_2: 2.5, 1.8; 3.0, 1.0e12; 1.0e7, 20.0
beta_binomial: 10, 2.5, 1.3; 300, 0.01, 0.02
beta_neg_binomial: 2.5, 4.0, 1.3
yule_simon: 2.5; 40.0
discrete_range: 1, 8; -2000000000, 2000000000";

const DEFINITIONS: &str = "
functions {
  real hypergeometric_head(int y, int taken, int a, int b) {
    real total = negative_infinity();
    for (k in max(0, taken - b):y) total = log_sum_exp(total, hypergeometric_lpmf(k | taken, a, b));
    return total;
  }
}
transformed data {
  matrix[3, 3] L = [[1.5, 0, 0], [0.4, 0.9, 0], [-0.7, 0.2, 1.2]];
  matrix[3, 3] S = L * L';
  vector[3] a = [1, -2, 0.5]';
  vector[3] m = [0.1, 0.5, -0.3]';
  vector[3] c = [-1, 0.3, 1.7]';
  vector[3] theta = softmax(m);
}";

/// Whether it is an int, a draw, and its log cdf at y.
const OTHERS: &[(bool, &str, &str)] = &[
    (false, "std_normal_rng()", "std_normal_lcdf(y |)"),
    (false, "normal_rng(m, 1.3)[2]", "normal_lcdf(y | m[2], 1.3)"),
    (false, "loglogistic_rng(1.3, 2.5)", "log(loglogistic_cdf(y | 1.3, 2.5))"),
    (false, "von_mises_rng(-0.5, 2.0)", "von_mises_lcdf(y + 0.5 - 2 * pi() | 0, 2)"),
    (true, "bernoulli_logit_rng(0.3)", "bernoulli_lcdf(y | inv_logit(0.3))"),
    (true, "bernoulli_logit_glm_rng(L, m, a * 1.0)[2]", "bernoulli_lcdf(y | inv_logit(m[2] + L[2] * a))"),
    (true, "poisson_log_rng(4.5)", "poisson_lcdf(y | exp(4.5))"),
    (true, "neg_binomial_2_log_rng(2.5, 1.8)", "neg_binomial_2_lcdf(y | exp(2.5), 1.8)"),
    (true, "hypergeometric_rng(8, 10, 12)", "hypergeometric_head(y, 8, 10, 12)"),
    (true, "hypergeometric_rng(900, 700, 300)", "hypergeometric_head(y, 900, 700, 300)"),
    (true, "hypergeometric_rng(300, 1000000, 9000000)", "hypergeometric_head(y, 300, 1000000, 9000000)"),
    (true, "categorical_rng(theta * 1.0)", "log(sum(theta[1:y]))"),
    (true, "categorical_logit_rng(m + 900.0)", "log(sum(theta[1:y]))"),
    (true, "ordered_logistic_rng(0.4, c)", "y < 4 ? logistic_lcdf(c[y] | 0.4, 1) : 0"),
    (true, "ordered_probit_rng(0.4, c)", "y < 4 ? normal_lcdf(c[y] | 0.4, 1) : 0"),
    (true, "multinomial_rng(theta * 1.0, 12)[2]", "binomial_lcdf(y | 12, theta[2])"),
    (true, "multinomial_logit_rng(m * 1.0, 1000000000)[3]", "binomial_lcdf(y | 1000000000, theta[3])"),
    (true, "dirichlet_multinomial_rng([2.5, 0.6, 1.3]', 12)[2]", "beta_binomial_lcdf(y | 12, 0.6, 3.8)"),
    (false, "dirichlet_rng([2.5, 0.6, 1.3]')[2]", "beta_lcdf(y | 0.6, 3.8)"),
    (false, "dirichlet_rng([0.001, 0.002, 0.003]')[1]", "beta_lcdf(y | 0.001, 0.005)"),
    (false, "a' * multi_normal_rng(m, S * 1.0)", "normal_lcdf(y | a' * m, norm2(L' * a))"),
    (false, "a' * multi_normal_cholesky_rng({a, m}, L)[2]", "normal_lcdf(y | a' * m, norm2(L' * a))"),
    (false, "a' * multi_student_t_rng(3.5, m, S)", "student_t_lcdf(y | 3.5, a' * m, norm2(L' * a))"),
    (false, "a' * multi_student_t_cholesky_rng(0.3, m, L)", "student_t_lcdf(y | 0.3, a' * m, norm2(L' * a))"),
    (false, "a' * wishart_rng(4.5, S) * a", "chi_square_lcdf(y / (a' * S * a) | 4.5)"),
    (false, "dot_self(a' * wishart_cholesky_rng(2.1, L))", "chi_square_lcdf(y / (a' * S * a) | 2.1)"),
    (false, "a' * inv_wishart_rng(4.5, S) * a", "inv_chi_square_lcdf(y / (a' * S * a) | 2.5)"),
    (false, "dot_self(a' * inv_wishart_cholesky_rng(2.5, L))", "inv_chi_square_lcdf(y / (a' * S * a) | 0.5)"),
    (false, "lkj_corr_rng(4, 0.3)[3, 4]", "beta_lcdf((y + 1) / 2 | 1.3, 1.3)"),
    (false, "lkj_corr_cholesky_rng(3, 40.0)[2, 1]", "beta_lcdf((y + 1) / 2 | 40.5, 40.5)"),
];

/// How many draws choose the points at which the others are counted.
const PILOT: usize = 1000;

/// The draws must fall at or below each point as often as the cdf says, to 5.5 standard errors: 4e-8 for each test.
fn check(draws: &[f64], is_int: bool, log_cdf: &str) {
    assert!(!draws.iter().any(|y| y.is_nan()), "a NaN for {log_cdf}");
    let (mut pilot, draws) = (draws[..PILOT].to_vec(), &draws[PILOT..]);
    pilot.sort_by(f64::total_cmp);
    let ranks = [0, 5, 30, 100, 200, 300, 400, 500, 600, 700, 800, 900, 970, 994, 999];
    let mut points: Vec<_> = ranks.iter().map(|&rank| pilot[rank]).collect();
    // Tiny shapes pile draws up where f64 rounds them to an end of the support.
    points.retain(|&y| is_int || (1e-300..1e300).contains(&y.abs()) && (y - 1.0).abs() > 1e-9);
    points.dedup();
    assert!(!points.is_empty(), "no usable point for {log_cdf}");

    let listed: Vec<_> = points.iter().map(|y| if is_int { format!("{y}") } else { format!("{y:e}") }).collect();
    let program = format!(
        "{DEFINITIONS} parameters {{ real p; }} generated quantities {{ vector[{}] cdf;
         {{ int at = 1; for (y in {{{}}}) {{ cdf[at] = exp({log_cdf}); at += 1; }} }} }}",
        points.len(),
        listed.join(", ")
    );
    let cdfs = compile(&program).instance().evaluate_outputs(&[1.0], &[0]).unwrap();
    for (point, cdf) in points.iter().zip(&cdfs[1..]) {
        let (count, expected) = (draws.iter().filter(|&y| y <= point).count() as f64, draws.len() as f64 * cdf);
        // The constant covers the Poisson-like tail of a small count.
        let allowed = 5.5 * (expected * (1.0 - cdf)).max(0.0).sqrt() + 8.0;
        assert!((count - expected).abs() <= allowed, "{log_cdf}: {count} draws up to {point}, not about {expected}");
    }
}

/// Draws in a kernel, with arguments that depend on a parameter, and on the host.
fn check_draws(is_int: bool, draw: &str, log_cdf: &str) {
    let draw = on_parameter(draw);
    let model = compile(&format!("{DEFINITIONS} parameters {{ real p; }} generated quantities {{ real y = {draw}; }}"));
    assert!(model.instance().outputs().unwrap().is_some(), "{draw} is not traced");
    check(&last_column(&model, 100_000), is_int, log_cdf);

    let seeds: Vec<_> = (0..4000).collect();
    let rows = model.instance().evaluate_outputs(&vec![1.0; seeds.len()], &seeds).unwrap();
    check(&rows.chunks(2).map(|row| row[1]).collect::<Vec<_>>(), is_int, log_cdf);
}

fn check_families(table: &str, is_int: bool) {
    for (name, points) in table.lines().filter_map(|line| line.split_once(": ")) {
        for arguments in points.split("; ") {
            check_draws(is_int, &format!("{name}_rng({arguments})"), &format!("{name}_lcdf(y | {arguments})"));
        }
    }
}

#[test]
fn continuous_draws_follow_their_cdfs() {
    check_families(CONTINUOUS, false);
}

#[test]
fn discrete_draws_follow_their_cdfs() {
    check_families(DISCRETE, true);
}

#[test]
fn other_draws_follow_the_cdfs_of_their_margins() {
    for (is_int, draw, log_cdf) in OTHERS {
        check_draws(*is_int, draw, log_cdf);
    }
}
