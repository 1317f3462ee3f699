// Peaks over a threshold, with a support that depends on the parameters and a limit at zero shape.
functions {
  real excess_lpdf(vector y, real k, real sigma) {
    if (k < 0 && max(y) / sigma > -inv(k)) reject("an excess is past the end point; k = ", k);
    if (abs(k) > 1e-6) return -(1 + inv(k)) * sum(log1p(y * (k / sigma))) - rows(y) * log(sigma);
    else return -sum(y) / sigma - rows(y) * log(sigma);
  }
  real excess_rng(real k, real sigma) {
    return abs(k) > 1e-6 ? sigma * expm1(-k * log(uniform_rng(0, 1))) / k : exponential_rng(inv(sigma));
  }
}
data {
  int N;
  vector<lower=0>[N] time;
  vector[N] Y;
}
parameters {
  real<lower=0> sigma;
  real<lower=-sigma / max(time)> k;
  unit_vector[2] wind;
  real<lower=0> steadiness;
}
model {
  time ~ excess(k, sigma);
  Y ~ von_mises(atan2(wind[2], wind[1]), steadiness);
}
generated quantities {
  int storms_rep = poisson_rng(3);
  real worst_rep = 0;
  {
    vector[storms_rep] peaks;
    for (n in 1:storms_rep) peaks[n] = excess_rng(k, sigma);
    if (storms_rep > 0) worst_rep = max(peaks);
  }
  real return_level = sigma / k * (100 ^ k - 1);
}
