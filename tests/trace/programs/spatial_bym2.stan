// Disease mapping on a ring of areas, with the scaling factor found in transformed data.
data {
  int N;
  array[N] int count;
  vector[N] time;
}
transformed data {
  array[2, N] int edges;
  matrix[N, N] precision = rep_matrix(0, N, N);
  for (n in 1:N) {
    edges[:, n] = {n, n % N + 1};
    precision[edges[:, n], edges[:, n]] += [[1, -1], [-1, 1]];
  }
  real scaling = exp(mean(log(diagonal(inverse(precision + 1.0 / N) - 1.0 / N))));
}
parameters {
  real intercept;
  real<lower=0> sigma;
  real<lower=0, upper=1> rho;
  vector[N] theta;
  sum_to_zero_vector[N] phi;
}
model {
  count ~ poisson_log(log(time) + intercept + sigma * (sqrt(1 - rho) * theta + sqrt(rho / scaling) * phi));
  target += -0.5 * dot_self(phi[edges[1]] - phi[edges[2]]);
  theta ~ std_normal();
  rho ~ beta(0.5, 0.5);
}
