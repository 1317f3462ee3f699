// Rubin's eight schools, centred, with flat priors on mu and tau, as in Bayesian Data Analysis.
data {
  int<lower=0> J;  // schools
  array[J] real y;  // estimated effects of coaching
  array[J] real<lower=0> sigma;  // their standard errors
}
parameters {
  vector[J] theta;
  real mu;
  real<lower=0> tau;
}
model {
  theta ~ normal(mu, tau);
  y ~ normal(theta, sigma);
}
