// Regression with an intercept for each group, on data simulated with mu = 1, tau = 0.8, beta = 0.5 and sigma = 1.
data {
  int<lower=0> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> group;
  vector[N] x;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> tau;
  real beta;
  real<lower=0> sigma;
  vector[J] alpha;
}
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 2.5);
  beta ~ normal(0, 5);
  sigma ~ normal(0, 2.5);
  alpha ~ normal(mu, tau);
  y ~ normal(alpha[group] + beta * x, sigma);
}
