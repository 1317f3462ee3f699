"""The Stan expressions to test. Every literal with a decimal point is differentiated; the others are data."""

# An ordinary point first, then extreme ones.
CONTINUOUS = """
normal: 0.7 -0.4 1.3, -60.0 0.5 1.5, 9.0 0.5 1.0, 0.0 0.0 1.0, 3.0e4 1.0 2.0
std_normal: -0.8, 300.0, -7.5
skew_normal: 0.7 -0.4 1.3 2.0, -9.0 0.5 1.0 4.0, 7.0 0.0 1.0 3.0, -0.01 0.0 1.0 -40.0, 0.0 0.0 1.0 0.0
exp_mod_normal: 0.7 -0.4 1.3 0.8, -25.0 0.5 1.0 2.0, 300.0 0.5 1.0 0.5, 0.3 0.0 2.0 20.0
student_t: 0.7 3.5 -0.4 1.3, -1.0e8 2.0 0.0 1.0, 8.0 1.0e6 0.0 1.0, 0.0 3.0 0.0 2.5, \
50.0 0.05 1.0 1.0, -2.5 40.0 0.0 1.0
cauchy: 0.7 -0.4 1.3, -1.0e12 0.5 1.0, 1.0e9 0.5 2.0, 0.0 0.0 1.0
double_exponential: 0.7 -0.4 1.3, -2000.0 0.5 1.0, 40.0 0.5 1.0
skew_double_exponential: 0.7 -0.4 1.3 0.3, -2000.0 0.5 1.0 0.01, 40.0 0.5 1.0 0.9
logistic: 0.7 -0.4 1.3, -2000.0 0.5 1.0, 40.0 0.5 1.0
gumbel: 0.7 -0.4 1.3, -20.0 0.5 1.0, 900.0 0.5 1.0, 25.0 0.0 1.0
exponential: 0.7 1.3, 1.0e-12 0.5, 3000.0 2.0
gamma: 0.7 2.5 1.3, 1.0e-20 3.0 1.0, 2000.0 1.0 1.0, 3.5 2.0 1.0, 0.5 0.01 0.01, 1010.0 1000.0 1.0
chi_square: 2.7 4.5, 1.0e-9 1.0, 3000.0 4.0
inv_gamma: 0.7 2.5 1.3, 1.0e-3 3.0 2.0, 1.0e9 2.0 1.0
inv_chi_square: 0.7 4.5, 1.0e-4 3.0, 1.0e8 2.0
scaled_inv_chi_square: 0.7 4.5 1.3, 1.0e-3 3.0 2.0, 1.0e8 2.0 0.5
lognormal: 0.7 -0.4 1.3, 1.0e-20 0.5 0.5, 1.0e9 0.5 2.0
weibull: 0.7 2.5 1.3, 1.0e-12 8.0 1.0, 300.0 2.0 1.5
frechet: 0.7 2.5 1.3, 1.0e12 8.0 1.0, 0.01 2.0 1.5
rayleigh: 0.7 1.3, 1.0e-9 2.0, 300.0 1.5
loglogistic: 0.7 1.3 2.5, 1.0e-9 1.0 3.0, 1.0e9 2.0 30.0
pareto: 1.7 1.3 2.5, 1.0001 1.0 0.01, 1.0e12 2.0 9.0
pareto_type_2: 0.7 -0.4 1.3 2.5, 1.0e-9 0.0 1.0 0.5, 1.0e12 2.0 1.0 9.0
uniform: 0.7 -0.4 1.3, 1.0e-12 0.0 5.0, -1.0e-9 -1.0e3 0.0
beta: 0.7 2.5 1.3, 1.0e-20 3.0 2.0, 0.9999 2.0 30.0, 0.3 1.0 1.0, 0.4 0.01 0.02, 0.26 300.0 900.0
beta_proportion: 0.7 0.4 5.5, 1.0e-9 0.5 30.0, 0.999 0.01 100.0
von_mises: 0.7 -0.4 1.3, -2.0 0.0 300.0, 3.0 2.5 0.01, 0.53 0.5 1.0e4, -3.0 2.0 5.0
wiener: 0.9 1.5 0.2 0.4 0.8, 0.201 2.0 0.2 0.1 -3.0, 20.0 0.8 0.3 0.9 1.0, 0.89 1.5 0.2 0.4 0.8 0.7, \
0.85 1.5 0.2 0.05 0.8 3.0
"""

DISCRETE = """
bernoulli: 0 0.3, 0 1.0e-12, 0 0.99999
bernoulli_logit: 1 0.3, 0 900.0, 1 40.0, 1 -900.0
binomial: 3 10 0.4, 0 5000 0.3, 40 50 1.0e-6, 300200 1000000 0.3, 2 100000000 1.0e-8
binomial_logit: 3 10 0.4, 10 10 30.0, 1 10 -200.0, 7311000 10000000 1.0, 2000 5000 90.0
poisson: 3 2.5, 0 900.0, 200 0.5, 1001000 1.0e6, 0 1.0e-12
poisson_log: 3 0.9, 0 -50.0, 5 20.0, 8890000 16.0
neg_binomial: 3 2.5 0.8, 0 300.0 0.1, 5000 1.0 0.5, 2 0.01 30.0
neg_binomial_2: 3 2.5 1.8, 4 3.0 1.0e7, 2000000 1.0e6 5.0, 0 1.0e4 20.0, 90 1.0e-3 2.0
neg_binomial_2_log: 3 0.9 1.8, 4 1.0 1.0e7, 2000000 14.0 5.0, 2 -200.0 0.01
beta_binomial: 3 10 2.5 1.3, 190 200 1.0 60.0, 2 300 80.0 0.5, 4 10 1.0e5 2.0e5, 50 100 0.01 0.02
beta_neg_binomial: 3 2.5 4.0 1.3, 500 2.0 12.0 1.0, 0 40.0 2.0 50.0, 2 1.5 900.0 2.0
yule_simon: 3 2.5, 900 8.0, 1 0.01
hypergeometric: 3 8 10 12, 1 900 3 100000
discrete_range: 3 1 8, -999999 -1000000 1000000
"""

WITHOUT_TAILS = ["bernoulli_logit", "binomial_logit", "poisson_log", "neg_binomial_2_log", "hypergeometric", "wiener"]
NOT_IN_STAN = ["beta_proportion_cdf", "loglogistic_lcdf", "loglogistic_lccdf"]

FUNCTIONS = """
abs floor ceil round trunc step: 2.7, -2.6, -1234567.25
sqrt log log2 log10 inv inv_sqrt: 2.7, 1.0e-18, 1.0001, 1.0e18
square inv_square cbrt: 2.7, -1.0e-9, 1.0e9
exp exp2 expm1 sinh cosh: 0.7, -1.0e-9, -60.0, 80.0
tanh atan asinh: 0.7, 0.0, -1.0e-9, -7.0, 1.0e12
sin cos tan: 0.7, -1.0e-9, 100.0
asin acos atanh log1p log1m: 0.7, 1.0e-12, -0.99999, 0.99999
acosh: 2.7, 1.00001, 1.0e25
logit: 0.7, 1.0e-25, 0.99999
log1p_exp inv_logit log_inv_logit log1m_inv_logit: 0.7, -60.0, 60.0, 2000.0
log1m_exp: -0.7, -1.0e-20, -60.0
inv_cloglog Phi_approx: 0.7, -9.0, 3.0
erf erfc Phi: 0.7, 0.3, -1.0e-12, -3.0, 8.0, -11.0
inv_Phi std_normal_qf inv_erfc: 0.7, 1.0e-30, 0.99999
std_normal_log_qf: -0.9, -1.0e-20, -1.0e5
tgamma: 2.7, 1.0e-9, 30.0, -2.5, -3.25
lgamma digamma trigamma: 2.7, 1.0e-9, 0.4, 7.9, 1.0e12, -2.4, -99.75
lambert_w0: 2.7, -0.36, -0.2, 1.0e-20, 1.0e30
lambert_wm1: -0.2, -0.36, -1.0e-20
pow: 2.7 1.3, 1.0e-9 3.0, 1.0001 -9000.0, -2.5 3
fdim fmin fmax fmod: 2.7 1.3, -900.5 7.0
hypot atan2: 2.7 1.3, -1.0e25 3.0e25, 1.0e-9 -2.0, -3.0 0.0
ldexp: 2.7 3, 1.5 -100
lmultiply: 2.7 1.3, 1.0e9 1.0e-20
fma: 2.7 1.3 -0.4, 1.0e15 1.0e-15 2.0
log_sum_exp: 2.7 1.3, -3000.0 -3001.0, 900.0 -1.0e6
log_diff_exp log_inv_logit_diff: 2.7 1.3, -3000.0 -3001.0, 90.0 89.999
log_mix: 0.3 -1.2 -2.5, 1.0e-12 -3000.0 -3030.0
binary_log_loss: 1 0.3, 0 1.0e-12, 1 1.0e-20
owens_t: 0.7 0.4, -1.5 -3.0, 9.0 0.8, 0.001 500.0, 2.0 1.0e-9
beta lbeta: 2.7 1.3, 1.0e-9 3.0, 1.0e9 0.5, 20.0 30.0
lchoose: 7.5 2.2, 1.0e9 3.0, 1.0e6 999998.0, 3000.0 1400.0
choose: 7 3, 33 16, 3 7
lmgamma: 3 2.7, 6 1.0e6
gamma_p gamma_q: 2.7 1.3, 1.0 5.0, 30.0 2.0, 3.0 70.0, 1.0e6 1.001e6
inc_beta: 2.7 1.3 0.4, 30.0 2.0 0.1, 4.0e5 6.0e5 0.401
inv_inc_beta: 2.7 1.3 0.4, 0.5 20.0 1.0e-9, 300.0 200.0 0.9999
rising_factorial falling_factorial: 5.7 3, -2.5 4, 40.5 20, 2.5 0
log_rising_factorial log_falling_factorial: 5.7 2.2, 1.0e12 3.0, 900.0 899.5
bessel_first_kind: 0 2.7, -3 -1.5, 20 1.0, 2 150.0, 1 -30.5, 3 1.5e6, 40 45.0
bessel_second_kind: 0 2.7, -3 1.5, 12 1.0, 1 150.0, 0 30.5, 3 1.5e6
modified_bessel_first_kind: 0 2.7, -3 -1.5, 20 1.0, 2 70.0
modified_bessel_second_kind: 0 2.7, -3 1.5, 12 1.0, 1 70.0, 0 1.0e-9
log_modified_bessel_first_kind: 1.5 2.7, 0.5 45.0, 2.0 1.0e7, 300.0 900.0, 40.0 1.0e-9, -0.5 0.3
log_modified_bessel_first_kind: 1001.0 5000.0, 3000.0 0.01
hypergeometric_1F0: 2.7 0.4, 30.0 -0.99
hypergeometric_2F1: 0.7 1.3 2.5 0.4, -2.0 1.5 3.0 0.6, 1.5 2.0 2.5 -9.0, 3.0 2.0 1.5 0.95
hypergeometric_2F1: 2.2 3.4 5.1 0.999999, 1.5 2.5 4.0 0.9999, 1.5 2.0 5.5 0.99999, 1.0 2.0 30.0 0.9999
hypergeometric_2F1: 1.5 2.5 4.0 -1.0e7, -20.5 30.0 2.5 0.5, 20.2 22.4 23.1 0.9, 0.7 1.3 -3.5 0.9
"""

X = "[[1, -2], [3, 1], [0, 2]]"
BETA = "[0.4, -0.3]'"
HUGE_BETA = "[14.0, -9.0]'"
CUTS = "[-1.0, 0.3, 1.7]'"
FACTORS = ["[[1.5, 0, 0], [0.4, 0.9, 0], [-0.7, 0.2, 1.2]]", "[[0.01, 0, 0], [0.4, 2.0, 0], [-9.0, 0.2, 50.0]]"]
OTHER_FACTOR = "[[0.8, 0, 0], [-0.3, 1.4, 0], [0.5, 0.6, 0.7]]"
POINTS = "{[0.7, -1.1, 0.2]', [2.0, 0.3, -0.5]'}"
MEAN = "[0.1, 0.5, -0.3]'"

EXPRESSIONS = [
    "pi() + 2 * e() + 3 * sqrt2() + 4 * log2() + 5 * log10() + 1e15 * machine_precision()",
    "is_nan(not_a_number()) + 2 * is_inf(negative_infinity()) + 4 * is_inf(positive_infinity()) + 8 * is_nan(0.5)",
    "int_step(0.5) + 2 * int_step(-0.5) + 4 * is_inf(0.5) + 8 * to_int(-27e-1)",
    "hypergeometric_3F2([0.7, 1.3, 2.0], [2.5, 3.5], 0.6)",
    "hypergeometric_pFq([0.7]', [2.5]', -4.0)",
    "hypergeometric_pFq([0.7, 1.5]', [2.5, 1.2]', 30.0)",
    "normal_lpdf([0.7, -1.1, 0.2] | 0.3, 1.4)",
    "normal_lpdf(0.7 | [0.3, 0.1]', {1.4, 0.6})",
    "gamma_lpdf({0.7, 2.0} | 2.5, [1.4, 0.6])",
    "uniform_lpdf({0.7, 2.0} | -1.0, 2.5)",
    "student_t_lccdf({0.7, 2.0} | 4.0, [0.3, 0.1], 1.4)",
    "normal_cdf({0.7, 2.0} | 0.3, 1.4)",
    "bernoulli_lpmf({1, 0, 1} | 0.3)",
    "bernoulli_lpmf({1, 0} | inv_logit([0.3, -2.0]))",
    "binomial_lpmf({0, 4, 9} | 9, 0.3)",
    "binomial_lpmf({0, 4, 9} | 9, inv_logit(0.3))",
    "poisson_lpmf({0, 4} | exp([0.3, 1.2]))",
    "neg_binomial_2_lpmf({3, 0, 3, 40, 3, 40} | 6.5, 1.8)",
    "bernoulli_logit_glm_lpmf({1, 0} | [1, -2], [0.2, 0.5]', " + BETA + ")",
    f"normal_id_glm_lpdf([0.7, -1.1, 0.2]' | {X}, [0.2, 0.1, 0.3]', {BETA}, [1.4, 0.5, 2.0]')",
    "ordered_logistic_lpmf({2, 3} | [0.4, -0.2]', {" + CUTS + ", [-2.0, 0.1, 0.2]'})",
    "dirichlet_lpdf({softmax(" + MEAN + "), softmax([1.0, 0, 2.0]')} | [2.5, 0.6, 1.3]')",
    "gaussian_dlm_obs_lpdf([[0.7, -1.1, 0.2], [1.0, 0.4, 0.9]] | [[1.0, 0.3], [-0.2, 0.8]], [[0.9, 0.1], [0, 0.7]],"
    " [0.5, 1.5]', diag_matrix([0.3, 0.2]'), [0.1, -0.2]', crossprod([[1.5, 0.2], [0, 0.9]]))",
    "gaussian_dlm_obs_lpdf([[70.0, -1.1], [1.0, 0.4]] | [[1.0, 0.3]], [[0.9]], crossprod([[0.1, 0.2], [0, 0.9]]),"
    " [[0.01]], [0.1]', [[30.0]])",
]
for beta in BETA, HUGE_BETA:
    EXPRESSIONS += [
        f"normal_id_glm_lpdf([0.7, -1.1, 0.2]' | {X}, 0.2, {beta}, 1.4)",
        f"bernoulli_logit_glm_lpmf({{0, 1, 1}} | {X}, 0.2, {beta})",
        f"binomial_logit_glm_lpmf({{1, 0, 4}} | {{3, 5, 4}}, {X}, 0.2, {beta})",
        f"poisson_log_glm_lpmf({{1, 0, 4}} | {X}, 0.2, {beta})",
        f"neg_binomial_2_log_glm_lpmf({{1, 0, 4}} | {X}, 0.2, {beta}, 2.5)",
        f"ordered_logistic_glm_lpmf({{1, 2, 4}} | {X}, {beta}, {CUTS})",
        f"categorical_logit_glm_lpmf({{1, 2, 2}} | {X}, [0.2, -0.1]', append_col({beta}, [0.1, 0.6]'))",
    ]
for scores in MEAN, "[-30.0, 0.5, 12.0]'":
    EXPRESSIONS += [
        f"categorical_lpmf({{1, 3, 1}} | softmax({scores}))",
        f"categorical_logit_lpmf(2 | {scores})",
        f"multinomial_lpmf({{2, 0, 5}} | softmax({scores}))",
        f"multinomial_logit_lpmf({{2, 0, 5}} | {scores})",
        f"dirichlet_lpdf(softmax({scores}) | [2.5, 0.6, 1.3]')",
        f"dirichlet_multinomial_lpmf({{2, 0, 5}} | exp({scores}))",
    ]
for link in "logistic", "probit":
    EXPRESSIONS += [
        f"ordered_{link}_lpmf({{1, 2, 4, 2}} | [0.4, -0.2, 1.1, 0.9]', {CUTS})",
        f"ordered_{link}_lpmf({{3}} | [20.0]', {CUTS})",
    ]
for factor, eta in zip(FACTORS, ["2.5", "300.0"], strict=True):
    matrix, other = f"tcrossprod({factor})", f"tcrossprod({OTHER_FACTOR})"
    for form, scale, outcome in ("", matrix, other), ("_cholesky", factor, OTHER_FACTOR):
        EXPRESSIONS += [
            f"multi_normal{form}_lpdf({POINTS} | {MEAN}, {scale})",
            f"multi_student_t{form}_lpdf({POINTS} | {eta}, {MEAN}, {scale})",
            f"multi_gp{form}_lpdf([[0.7, -1.1, 0.2], [2.0, 0.3, -0.5]] | {scale}, [0.6, 2.0]')",
            f"wishart{form}_lpdf({outcome} | {eta}, {scale})",
            f"inv_wishart{form}_lpdf({outcome} | {eta}, {scale})",
        ]
    EXPRESSIONS += [
        f"multi_normal_prec_lpdf({POINTS} | {MEAN}, {matrix})",
        "lkj_corr_cholesky_lpdf(cholesky_decompose(symmetrize_from_lower_tri("
        f"[[1, 0, 0], [0.3, 1, 0], [-0.5, 0.6, 1]])) | {eta})",
        f"lkj_corr_lpdf(symmetrize_from_lower_tri([[1, 0, 0], [0.3, 1, 0], [-0.5, 0.6, 1]]) | {eta})",
        f"lkj_cov_lpdf({other} | {MEAN}, [1.4, 0.5, 2.0]', {eta})",
    ]


def table(text):
    for line in text.strip().splitlines():
        names, points = line.split(": ")
        for name in names.split():
            yield name, [point.split() for point in points.split(", ")]


def distribution_cases(text, density):
    for name, points in table(text):
        suffixes = [density] if name in WITHOUT_TAILS else [density, "lcdf", "lccdf", "cdf"]
        for function in (f"{name}_{suffix}" for suffix in suffixes if f"{name}_{suffix}" not in NOT_IN_STAN):
            for y, *rest in points[:2] if function.endswith("_cdf") else points:
                yield f"{function}({y} | {', '.join(rest)})" if rest else f"{function}({y} |)"


FILES = {
    "continuous": list(distribution_cases(CONTINUOUS, "lpdf")),
    "discrete": list(distribution_cases(DISCRETE, "lpmf")),
    "scalar": [f"{name}({', '.join(point)})" for name, points in table(FUNCTIONS) for point in points],
    "containers": EXPRESSIONS,
}
