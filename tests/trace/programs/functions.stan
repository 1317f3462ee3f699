// User functions: overloads, recursion, densities with and without constants, and access to the target.
functions {
  real twice(real x) { return 2 * x; }
  int twice(int x) { return 3 * x; }
  vector twice(vector x) { return 4 * x; }
  int is_even(int n) { return n == 0 ? 1 : is_odd(n - 1); }
  int is_odd(int n) { return n == 0 ? 0 : is_even(n - 1); }
  real chebyshev(int n, real x) {
    if (n < 2) return n == 0 ? 1 : x;
    return 2 * x * chebyshev(n - 1, x) - chebyshev(n - 2, x);
  }
  real bump_lpdf(real y, real centre) { return normal_lupdf(y | centre, 2) - 0.1 * y ^ 4; }
  real count_lpmf(int n, real rate) { return poisson_log_lupmf(n | rate); }
  real ramp_lpdf(real y, real rate) { return log(rate) - rate * y; }
  real ramp_lcdf(real y, real rate) { return log1m_exp(-rate * y); }
  real ramp_lccdf(real y, real rate) { return -rate * y; }
  vector centred_lp(vector raw, real scale) {
    raw ~ std_normal();
    target += -scale;
    return raw * scale;
  }
  void penalise_lp(real x) {
    if (x > 100) return;
    target += -abs(x);
  }
  real positive_jacobian(real x) {
    jacobian += x;
    return exp(x);
  }
}
parameters {
  real a;
  real b;
  vector[3] raw;
  vector[2] free;
}
transformed parameters {
  real scale = positive_jacobian(b);
  vector[3] effect = centred_lp(raw, scale);
  vector[3] share = simplex_jacobian(free);
  real bounded = lower_upper_bound_jacobian(a, -scale, 2);
}
model {
  a ~ bump(b);
  3 ~ count(a);
  target += bump_lpdf(b | effect[1]) + bump_lupdf(effect[2] | a);
  penalise_lp(effect[3]);
  0.5 ~ ramp(scale) T[0.1, 2];
  0.7 ~ ramp(scale) T[0.2, ];
  profile("rest") {
    target += twice(a) * twice(2) + twice(share) * is_even(7 + 1) + chebyshev(6, bounded / 2);
  }
}
