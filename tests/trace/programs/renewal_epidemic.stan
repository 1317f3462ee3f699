// Infections by the renewal equation, with a delay to reporting and a weekly pattern.
functions {
  vector discretise(real mu, real sigma, int days) {
    vector[days + 1] cdf;
    for (d in 0:days) cdf[d + 1] = lognormal_cdf(d + 0.5 | mu, sigma);
    return (cdf[2:] - cdf[:days]) / (cdf[days + 1] - cdf[1]);
  }
  real convolve(vector x, vector reversed, int t) {
    if (t < rows(reversed)) return dot_product(x[:t], tail(reversed, t));
    return dot_product(segment(x, t - rows(reversed) + 1, rows(reversed)), reversed);
  }
}
data {
  int N;
  array[N] int count;
}
parameters {
  vector[N - 1] log_growth;
  real<lower=0> seeded, spread, dispersion;
  real delay;
  simplex[7] weekday;
}
transformed parameters {
  vector<lower=0>[N] infections, reports;
  infections[1] = seeded;
  for (t in 2:N) infections[t] = exp(log_growth[t - 1]) * convolve(infections, [0.2, 0.5, 0.3]', t - 1);
  for (t in 1:N) reports[t] = convolve(infections, reverse(discretise(delay, spread, 4)), t) * 7 * weekday[t % 7 + 1];
}
model {
  log_growth[2:] ~ normal(log_growth[:N - 2], 0.5);
  count ~ neg_binomial_2(reports + 0.1, inv_square(dispersion));
}
