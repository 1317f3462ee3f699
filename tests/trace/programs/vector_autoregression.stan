// A stationary VAR(1) with a matrix square root, and a forecast.
functions {
  matrix square_root(matrix A) {
    return tcrossprod(diag_post_multiply(eigenvectors_sym(A), sqrt(sqrt(eigenvalues_sym(A)))));
  }
}
data {
  int N, K;
  matrix[N, K] X;
}
parameters {
  matrix[2, 2] A;
  corr_matrix[2] Omega;
  vector<lower=0>[2] tau;
}
transformed parameters {
  matrix[2, 2] Phi = square_root(add_diag(tcrossprod(A), 1)) \ A;
  cov_matrix[2] Sigma = quad_form_diag(Omega, tau);
}
model {
  to_vector(A) ~ std_normal();
  Omega ~ lkj_corr(2);
  for (t in 2:N) X[t, 2:3] ~ multi_student_t(5, Phi * X[t - 1, 2:3]', Sigma);
}
generated quantities {
  vector[2] expected = Phi * Phi * X[N, 2:3]';
  vector[2] next_rep = multi_normal_rng(Phi * X[N, 2:3]', Sigma);
}
