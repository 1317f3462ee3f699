// Rubin's eight schools, non-centred: the effects are scaled from standard normals.
data {
  int<lower=0> J;  // schools
  array[J] real y;  // estimated effects of coaching
  array[J] real<lower=0> sigma;  // their standard errors
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[J] eta;
}
transformed parameters {
  vector[J] theta = mu + tau * eta;
}
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  eta ~ std_normal();
  y ~ normal(theta, sigma);
}
