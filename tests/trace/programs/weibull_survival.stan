// Survival with right and interval censoring, delayed entry, a cure fraction and gamma frailties.
data {
  int N, K, N_1;
  matrix[N, K] X;
  vector<lower=0>[N] time;
  array[N] int<lower=0, upper=3> Xmo_1;
  array[N] int<lower=1, upper=N_1> J_1;
}
parameters {
  vector[K] beta;
  real<lower=0> shape, precision;
  vector<lower=0>[N_1] frailty;
  real<lower=0, upper=1> cured;
}
model {
  vector[N] scale = exp(-(X * beta / 2 + log(frailty[J_1])) / shape);
  frailty ~ gamma(precision, precision);
  for (n in 1:N) {
    if (Xmo_1[n] == 0) {
      target += log_mix(cured, 0, weibull_lccdf(time[n] | shape, scale[n]));
    } else if (Xmo_1[n] == 1) {
      target += log_diff_exp(weibull_lcdf(time[n] | shape, scale[n]), weibull_lcdf(time[n] / 2 | shape, scale[n]));
    } else {
      time[n] ~ weibull(shape, scale[n]) T[time[n] / 10, ];
    }
  }
}
generated quantities {
  real median = exp(-beta[1] / shape) * log2() ^ inv(shape);
  vector[N] time_rep;
  for (n in 1:N) {
    time_rep[n] = weibull_rng(shape, 1);
    while (time_rep[n] < time[n] / 10) time_rep[n] = weibull_rng(shape, 1);
  }
}
