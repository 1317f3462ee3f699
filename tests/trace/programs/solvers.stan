// Roots and integrals, with gradients in their parameters and limits.
functions {
  vector balance(vector y, real a, vector b) {
    return [atan(y[1] - a) + 0.1 * y[2], y[2] ^ 3 + y[2] * exp(b[1]) - b[2] - 0.2 * y[1]]';
  }
  vector final_size(vector y, vector theta, data array[] real x_r, array[] int x_i) {
    return y - 1 + exp(-theta * x_r[1] .* y);
  }
  real bell(real x, real xc, array[] real theta, data array[] real x_r, array[] int x_i) {
    return exp(normal_lpdf(x | theta[1], theta[2])) * (1 + 0.5 * tanh(x));
  }
  real spiked(real x, real xc, array[] real theta, data array[] real x_r, array[] int x_i) {
    return x ^ (theta[1] - 1) * (x > 0.5 ? xc : 1 - x) ^ -0.4;
  }
}
transformed data {
  array[0] real x_r;
  array[0] int x_i;
  real known = integrate_1d(bell, 0, 1, {0.2, 1}, x_r, x_i) + solve_newton(balance, [1, 0]', 0.5, [0, 1]')[1];
}
parameters {
  real a;
  real<lower=0.6> s;
  vector[2] b;
}
model {
  target += known * a + [1, 2] * solve_powell_tol(balance, [3, 0]', 1e-12, 1e-9, 100, a, b);
  target += algebra_solver(final_size, [0.9]', [1 + s]', {1.2}, x_i, 1e-12, 1e-9, 100);
  target += log(integrate_1d(bell, negative_infinity(), positive_infinity(), {a, s}, x_r, x_i, 1e-10));
  target += integrate_1d(bell, b[1], positive_infinity(), {a, s}, x_r, x_i, 1e-10);
  target += integrate_1d(bell, b[2], b[2] + s, {a, s}, x_r, x_i, 1e-10);
  target += integrate_1d(spiked, 0, 1, {s}, x_r, x_i, 1e-10);
}
