// A local linear trend with two series and missing rows, by the Kalman filter.
data {
  int N, K;
  matrix[N, K] X;
  array[N] int flag;
}
parameters {
  vector<lower=0>[2] drift;
  cov_matrix[2] noise;
  real<lower=-1, upper=1> damping;
  real loading;
}
transformed parameters {
  vector[2] state = zeros_vector(2);
  vector[N] log_lik = zeros_vector(N);
  {
    matrix[2, 2] F = [[1, 1], [0, damping]];
    matrix[2, 2] Z = [[1, 0], [loading, 0.5]];
    matrix[2, 2] P = identity_matrix(2) * 4;
    for (t in 1:N) {
      if (flag[t]) {
        vector[2] error = X[t, 2:3]' - Z * state;
        matrix[2, 2] S = quad_form_sym(P, Z') + noise;
        matrix[2, 2] gain = P * Z' / S;
        log_lik[t] = multi_normal_lpdf(error | zeros_vector(2), S);
        state += gain * error;
        P -= gain * Z * P;
      }
      state = F * state;
      P = add_diag(F * P * F', square(drift));
      P = 0.5 * (P + P');
    }
  }
}
model {
  noise ~ inv_wishart(4, identity_matrix(2));
  target += sum(log_lik);
}
