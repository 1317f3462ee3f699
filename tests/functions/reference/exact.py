"""Textbook definitions in mpmath, at a precision where cancellation does not matter."""

import mpmath
from mpmath import (
    atan,
    besseli,
    besselj,
    besselk,
    bessely,
    cbrt,
    cos,
    eps,
    exp,
    expm1,
    ff,
    findroot,
    fsum,
    gamma,
    gammainc,
    hyp2f1,
    inf,
    lambertw,
    ln2,
    log,
    log1p,
    loggamma,
    mp,
    mpf,
    ncdf,
    npdf,
    pi,
    psi,
    quad,
    rf,
    sign,
    sqrt,
    workdps,
)

mp.dps = 150
HALF = mpf(1) / 2


def lg(x):
    return loggamma(x).real


def lbeta(a, b):
    return lg(a) + lg(b) - lg(a + b)


def lchoose(n, k):
    return lg(n + 1) - lg(k + 1) - lg(n - k + 1)


def xlog(x, y):
    return x * log(y) if x else 0


def logistic(x):
    return 1 / (1 + exp(-x))


def lower(p):
    return p, 1 - p


def upper(q):
    return 1 - q, q


def hazard(h):
    return -expm1(-h), exp(-h)


def normal(z):
    return ncdf(z), ncdf(-z)


def ascending(ratio):
    term = total = mpf(1)
    k = 0
    while term > total * eps:
        term *= ratio(k)
        total, k = total + term, k + 1
    return total


def igamma(a, x):
    if x > 2 * a + 50:
        return upper(gammainc(a, x, regularized=True))
    return lower(exp(a * log(x) - x - lg(a + 1)) * ascending(lambda k: x / (a + k + 1)))


def ibeta(a, b, x):
    if x > 0.99 or x > max(0.01, (a + 1) / (a + b + 2)):
        return _ibeta(b, a, 1 - x)[::-1]
    return _ibeta(a, b, x)


def _ibeta(a, b, x):
    factor = exp(a * log(x) + b * log1p(-x) - lbeta(a, b)) / a
    return lower(factor * ascending(lambda k: (a + b + k) * x / (a + 1 + k)))


def area(log_density, start, end):
    """An integral whose mass lies near an end."""
    with workdps(45):
        top = max(log_density(start), log_density(end))
        cuts = [mpf(4) ** -k for k in range(6, 0, -1)]
        points = [start + (end - start) * t for t in [0, *cuts, HALF, *(1 - t for t in cuts[::-1]), 1]]
        return exp(top) * quad(lambda t: exp(log_density(t) - top), points, method="gauss-legendre", maxdegree=4)


def skew_normal(z, alpha):
    if z > 0:
        return skew_normal(-z, -alpha)[::-1]
    return lower(area(lambda t: log(2 * npdf(t) * ncdf(alpha * t)), z - 16, z))


def von_mises(y, mu, kappa):
    parts = [area(lambda t: kappa * cos(t - mu), a, b) for a, b in ((-pi, y), (y, pi))]
    return lower(parts[0] / (2 * pi * besseli(0, kappa))) if y < mu else upper(parts[1] / (2 * pi * besseli(0, kappa)))


def student(z, nu):
    centre, outside = ibeta(HALF, nu / 2, z * z / (nu + z * z)) if z else (0, mpf(1))
    return (outside / 2, (1 + centre) / 2) if z < 0 else ((1 + centre) / 2, outside / 2)


def delayed(y, m, s, r):
    return exp(r * (m - y) + (r * s) ** 2 / 2) * ncdf((y - m) / s - r * s)


def gamma_density(y, a, b):
    return a * log(b) - lg(a) + (a - 1) * log(y) - b * y


def inverse_gamma(parameters):
    return (
        lambda y, *p: gamma_density(1 / y, *parameters(*p)) - 2 * log(y),
        lambda y, *p: igamma(parameters(*p)[0], parameters(*p)[1] / y)[::-1],
    )


def located(density, tails):
    """The family of location + scale * z. Further parameters follow those two."""
    return (lambda y, m, s, *p: density((y - m) / s, *p) - log(s), lambda y, m, s, *p: tails((y - m) / s, *p))


def beta_density(y, a, b):
    return (a - 1) * log(y) + (b - 1) * log1p(-y) - lbeta(a, b)


def binomial_mass(n, N, p):
    return lchoose(N, n) + xlog(n, p) + xlog(N - n, 1 - p)


def negative_binomial(n, r, p):
    return lchoose(n + r - 1, n) + r * log(p) + n * log1p(-p)


def summed(mass, first=0):
    return mass, lambda n, *p: lower(fsum(exp(mass(k, *p)) for k in range(first, int(n) + 1)))


def student_density(y, nu, m, s):
    return -lbeta(nu / 2, HALF) - log(nu) / 2 - log(s) - (nu + 1) / 2 * log1p(((y - m) / s) ** 2 / nu)


def wiener(y, a, tau, beta, v, s=0):
    t, w = y - tau, 1 - beta
    images = fsum((w + 2 * k) * exp(-(((w + 2 * k) * a) ** 2) / (2 * t)) for k in range(-200, 201))
    tilt = ((s * a * w) ** 2 + 2 * a * v * w - v * v * t) / (2 * (1 + s * s * t))
    return log(a * images / sqrt(2 * pi * t**3 * (1 + s * s * t))) + tilt


# The log density, and the pair of tail probabilities.
DISTRIBUTIONS = {
    "normal": located(lambda z: log(npdf(z)), normal),
    "std_normal": (lambda z: log(npdf(z)), normal),
    "skew_normal": located(lambda z, a: log(2 * npdf(z) * ncdf(a * z)), skew_normal),
    "exp_mod_normal": (
        lambda y, m, s, r: log(r * delayed(y, m, s, r)),
        lambda y, m, s, r: (ncdf((y - m) / s) - delayed(y, m, s, r), ncdf((m - y) / s) + delayed(y, m, s, r)),
    ),
    "student_t": (student_density, lambda y, nu, m, s: student((y - m) / s, nu)),
    "cauchy": located(lambda z: -log(pi * (1 + z * z)), lambda z: lower(HALF + atan(z) / pi)),
    "double_exponential": located(
        lambda z: -abs(z) - ln2, lambda z: lower(exp(z) / 2) if z < 0 else upper(exp(-z) / 2)
    ),
    "skew_double_exponential": located(
        lambda z, t: log(2 * t * (1 - t)) + 2 * z * ((z < 0) - t),
        lambda z, t: lower(t * exp(2 * (1 - t) * z)) if z < 0 else upper((1 - t) * exp(-2 * t * z)),
    ),
    "logistic": located(lambda z: log(logistic(z) * logistic(-z)), lambda z: (logistic(z), logistic(-z))),
    "gumbel": located(lambda z: -z - exp(-z), lambda z: hazard(exp(-z))[::-1]),
    "exponential": (lambda y, b: log(b) - b * y, lambda y, b: hazard(b * y)),
    "gamma": (gamma_density, lambda y, a, b: igamma(a, b * y)),
    "chi_square": (lambda y, nu: gamma_density(y, nu / 2, HALF), lambda y, nu: igamma(nu / 2, y / 2)),
    "inv_gamma": inverse_gamma(lambda a, b: (a, b)),
    "inv_chi_square": inverse_gamma(lambda nu: (nu / 2, HALF)),
    "scaled_inv_chi_square": inverse_gamma(lambda nu, s: (nu / 2, nu * s * s / 2)),
    "lognormal": (lambda y, m, s: log(npdf(log(y), m, s) / y), lambda y, m, s: normal((log(y) - m) / s)),
    "weibull": (lambda y, a, s: log(a / y) + a * log(y / s) - (y / s) ** a, lambda y, a, s: hazard((y / s) ** a)),
    "frechet": (lambda y, a, s: log(a / y) + a * log(s / y) - (s / y) ** a, lambda y, a, s: hazard((s / y) ** a)[::-1]),
    "rayleigh": (lambda y, s: log(y / s**2) - (y / s) ** 2 / 2, lambda y, s: hazard((y / s) ** 2 / 2)),
    "loglogistic": (
        lambda y, a, b: log(b / y * (y / a) ** b / (1 + (y / a) ** b) ** 2),
        lambda y, a, b: upper(1 / (1 + (y / a) ** b)),
    ),
    "pareto": (lambda y, m, a: log(a / y * (m / y) ** a), lambda y, m, a: upper((m / y) ** a)),
    "pareto_type_2": located(lambda z, a: log(a) - (a + 1) * log1p(z), lambda z, a: upper((1 + z) ** -a)),
    "uniform": (lambda y, a, b: -log(b - a), lambda y, a, b: lower((y - a) / (b - a))),
    "beta": (beta_density, lambda y, a, b: ibeta(a, b, y)),
    "beta_proportion": (lambda y, m, k: beta_density(y, m * k, k - m * k), lambda y, m, k: ibeta(m * k, k - m * k, y)),
    "von_mises": (lambda y, m, k: k * cos(y - m) - log(2 * pi * besseli(0, k)), von_mises),
    "wiener": (wiener, None),
    "bernoulli": summed(lambda n, p: binomial_mass(n, 1, p)),
    "bernoulli_logit": (lambda n, a: -log1p(exp(-a if n else a)), None),
    "binomial": (binomial_mass, lambda n, N, p: ibeta(n + 1, N - n, p)[::-1]),
    "binomial_logit": (lambda n, N, a: binomial_mass(n, N, logistic(a)), None),
    "poisson": (lambda n, r: n * log(r) - r - lg(n + 1), lambda n, r: igamma(n + 1, r)[::-1]),
    "poisson_log": (lambda n, a: n * a - exp(a) - lg(n + 1), None),
    "neg_binomial": (
        lambda n, a, b: negative_binomial(n, a, b / (1 + b)),
        lambda n, a, b: ibeta(a, n + 1, b / (1 + b)),
    ),
    "neg_binomial_2": (
        lambda n, m, f: negative_binomial(n, f, f / (f + m)),
        lambda n, m, f: ibeta(f, n + 1, f / (f + m)),
    ),
    "neg_binomial_2_log": (lambda n, e, f: negative_binomial(n, f, f / (f + exp(e))), None),
    "beta_binomial": summed(lambda n, N, a, b: lchoose(N, n) + lbeta(n + a, N - n + b) - lbeta(a, b)),
    "beta_neg_binomial": summed(lambda n, r, a, b: lchoose(n + r - 1, n) + lbeta(a + r, b + n) - lbeta(a, b)),
    "yule_simon": summed(lambda n, a: log(a) + lbeta(n, a + 1), 1),
    "hypergeometric": (lambda n, N, a, b: lchoose(a, n) + lchoose(b, N - n) - lchoose(a + b, N), None),
    "discrete_range": (lambda n, a, b: -log(b - a + 1), lambda n, a, b: lower((n - a + 1) / (b - a + 1))),
}


def log_quantile(log_p):
    if log_p > -ln2:
        return -log_quantile(log(-expm1(log_p)))
    return findroot(lambda z: log(ncdf(z)) - log_p, -sqrt(-2 * log_p), tol=1e-120)


def beta_quantile(a, b, p):
    def gap(t):
        tails = ibeta(a, b, logistic(t))
        return log(tails[0] / tails[1] * (1 - p) / p)

    return logistic(findroot(gap, (log(a / b), log(a / b) + 0.01), tol=1e-100))


def owens_t(h, a):
    return area(lambda x: -h * h * (1 + x * x) / 2 - log1p(x * x), 0, a) / (2 * pi)


FUNCTIONS = {
    name: globals().get(name) or getattr(mpmath, name)
    for name in [
        "sqrt",
        "exp",
        "expm1",
        "log",
        "log10",
        "log1p",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
        "erf",
        "erfc",
        "digamma",
        "hypot",
        "atan2",
        "beta",
        "lbeta",
        "lchoose",
        "owens_t",
    ]
} | {
    "cbrt": lambda x: sign(x) * cbrt(abs(x)),
    "log2": lambda x: log(x, 2),
    "log1m": lambda x: log1p(-x),
    "log1p_exp": lambda x: log1p(exp(x)),
    "log1m_exp": lambda x: log1p(-exp(x)),
    "logit": lambda p: log(p / (1 - p)),
    "inv_logit": logistic,
    "log_inv_logit": lambda x: -log1p(exp(-x)),
    "log1m_inv_logit": lambda x: -log1p(exp(x)),
    "inv_cloglog": lambda x: -expm1(-exp(x)),
    "Phi": ncdf,
    "inv_Phi": lambda p: log_quantile(log(p)),
    "std_normal_qf": lambda p: log_quantile(log(p)),
    "std_normal_log_qf": log_quantile,
    "inv_erfc": lambda y: -log_quantile(log(y / 2)) / sqrt(2),
    "tgamma": gamma,
    "lgamma": lg,
    "trigamma": lambda x: psi(1, x),
    "lambert_w0": lambda x: lambertw(x).real,
    "lambert_wm1": lambda x: lambertw(x, -1).real,
    "log_sum_exp": lambda a, b: log(exp(a) + exp(b)),
    "log_diff_exp": lambda a, b: log(exp(a) - exp(b)),
    "log_inv_logit_diff": lambda a, b: log(logistic(a) - logistic(b)),
    "log_mix": lambda t, a, b: log(t * exp(a) + (1 - t) * exp(b)),
    "gamma_p": lambda a, x: igamma(a, x)[0],
    "gamma_q": lambda a, x: igamma(a, x)[1],
    "inc_beta": lambda a, b, x: ibeta(a, b, x)[0],
    "inv_inc_beta": beta_quantile,
    "rising_factorial": rf,
    "falling_factorial": ff,
    "log_rising_factorial": lambda x, n: lg(x + n) - lg(x),
    "log_falling_factorial": lambda x, n: lg(x + 1) - lg(x - n + 1),
    "bessel_first_kind": besselj,
    "bessel_second_kind": bessely,
    "modified_bessel_first_kind": besseli,
    "modified_bessel_second_kind": besselk,
    "log_modified_bessel_first_kind": lambda v, x: log(besseli(v, x, maxterms=10**6)),
    "hypergeometric_1F0": lambda a, z: (1 - z) ** -a,
    "hypergeometric_2F1": hyp2f1,
}


def ordered_probit(outcomes, locations, cuts):
    cuts = [-inf, *cuts, inf]
    return fsum(
        log(ncdf(eta - cuts[int(y) - 1]) - ncdf(eta - cuts[int(y)])) for y, eta in zip(outcomes, locations, strict=True)
    )


OF_CONTAINERS = {"ordered_probit_lpmf": ordered_probit}


def definition(name):
    """The function that Stan calls `name`, or None."""
    family, _, suffix = name.rpartition("_")
    if family not in DISTRIBUTIONS:
        return (FUNCTIONS | OF_CONTAINERS).get(name)
    density, tails = DISTRIBUTIONS[family]

    def log_tail(side, *arguments):
        both = tails(*arguments)
        return log(both[side]) if both[side] < HALF else log1p(-both[1 - side])

    forms = {"cdf": lambda *a: tails(*a)[0], "lcdf": lambda *a: log_tail(0, *a), "lccdf": lambda *a: log_tail(1, *a)}
    return (forms | {"lpdf": density, "lpmf": density}).get(suffix) or FUNCTIONS.get(name)
