// A proper conditional autoregression, from sparse products and eigenvalues of the data.
functions {
  real car_lpdf(vector phi, real tau, real alpha, vector w, array[] int v, array[] int u, vector degree, vector lambda) {
    int n = rows(phi);
    real neighbours = phi' * csr_matrix_times_vector(n, n, w, v, u, phi);
    return 0.5 * (n * log(tau) + sum(log1m(alpha * lambda)) - tau * (dot_product(degree, square(phi)) - alpha * neighbours));
  }
}
data {
  int N;
  array[N] int flag;
}
transformed data {
  matrix[N, N] W;
  for (i in 1:N) for (j in 1:N) W[i, j] = abs(i - j) == 1 || abs(i - j) == 4;
  vector[N] degree = W * ones_vector(N);
  vector[N] lambda = eigenvalues_sym(quad_form_diag(W, inv_sqrt(degree)));
  int links = 2 * (N - 1) + 2 * (N - 4);
  vector[links] w = csr_extract_w(W);
  array[links] int v = csr_extract_v(W);
  array[N + 1] int u = csr_extract_u(W);
}
parameters {
  vector[N] phi;
  real<lower=0> tau;
  real<lower=1 / min(lambda), upper=1 / max(lambda)> alpha;
}
model {
  phi ~ car(tau, alpha, w, v, u, degree, lambda);
  flag ~ bernoulli(Phi(phi));
}
