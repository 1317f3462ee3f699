// Truncation: on either side, of counts, and vectorised.
// Stan only approximates the gradient of the normal log cdf.
transformed data {
  vector[3] y = [0.5, 1.2, 1.9]';
  array[3] int n = {2, 3, 5};
}
parameters {
  vector[3] mu;
  real<lower=0> sigma;
  real<upper=0.4> low;
}
model {
  y[1] ~ normal(mu[1], sigma) T[low, 2];
  y[2] ~ normal(mu[2], sigma) T[low, ];
  y[3] ~ lognormal(mu[3], sigma) T[, 3];
  y ~ normal(mu[1], sigma) T[0, 2];
  y ~ normal(mu, sigma) T[low, 2];
  y ~ logistic(mu, sigma) T[low, ];
  sigma ~ cauchy(0, 2) T[0, ];
  n[1] ~ poisson(sigma) T[1, ];
  n[2] ~ poisson(3 * sigma) T[2, 6];
  n ~ poisson(exp(mu + 1)) T[, 7];
  n ~ neg_binomial_2(exp(mu + 1), sigma) T[1, 9];
}
