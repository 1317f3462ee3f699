// A marginal Gaussian process too large to trace element by element, with predictions.
data {
  int N;
  vector[N] Y, time;
}
transformed data {
  array[2 * N] real x = to_array_1d(append_row(time, time + 2.5));
  vector[2 * N] y = append_row(Y, -Y);
}
parameters {
  real<lower=0> magnitude, scale, noise;
}
model {
  matrix[2 * N, 2 * N] K = add_diag(gp_matern52_cov(x, magnitude, scale), square(noise));
  y ~ multi_normal_cholesky(zeros_vector(2 * N), cholesky_decompose(K));
  scale ~ inv_gamma(5, 5);
}
generated quantities {
  vector[2 * N] fitted;
  vector[2 * N] variance;
  {
    matrix[2 * N, 2 * N] K = gp_matern52_cov(x, magnitude, scale);
    matrix[2 * N, 2 * N] L = cholesky_decompose(add_diag(K, square(noise)));
    fitted = K * mdivide_right_tri_low(mdivide_left_tri_low(L, y)', L)';
    variance = diagonal(K) - columns_dot_self(mdivide_left_tri_low(L, K))';
  }
}
