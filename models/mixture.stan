// A mixture of two normals that samples each point's component, an int parameter, which Stan does not allow.
// Simulated with weight = 0.35, mu = (-1.5, 1.5) and sigma = 0.8.
data {
  int<lower=0> N;
  vector[N] y;
}
parameters {
  real<lower=0, upper=1> weight;  // of the first component
  ordered[2] mu;
  real<lower=0> sigma;
  array[N] int<lower=1, upper=2> component;
}
model {
  weight ~ beta(5, 5);
  mu ~ normal(0, 3);
  sigma ~ normal(0, 2);
  for (n in 1:N) {
    component[n] ~ categorical([weight, 1 - weight]');
    y[n] ~ normal(mu[component[n]], sigma);
  }
}
