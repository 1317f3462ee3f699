// Returns whose log variance h is an AR(1) process, non-centred. Simulated with mu = -1, phi = 0.95 and sigma = 0.25.
data {
  int<lower=1> T;
  vector[T] y;
}
parameters {
  real mu;
  real<lower=-1, upper=1> phi;
  real<lower=0> sigma;
  vector[T] shock;
}
model {
  vector[T] h;
  h[1] = mu + sigma * shock[1] / sqrt(1 - square(phi));
  for (t in 2:T) {
    h[t] = mu + phi * (h[t - 1] - mu) + sigma * shock[t];
  }
  mu ~ normal(0, 5);
  (phi + 1) / 2 ~ beta(20, 1.5);
  sigma ~ normal(0, 1);
  shock ~ std_normal();
  y ~ normal(0, exp(h / 2));
}
