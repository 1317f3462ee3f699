// Abundance summed out of repeated counts, with the abundance drawn again afterwards.
data {
  int N;
  array[N] int count;
  vector[N] Y;
}
transformed data {
  int most = max(count) + 6;
}
parameters {
  vector[2] beta;
  real<lower=0, upper=1> detect;
}
transformed parameters {
  vector[N] log_lik;
  for (n in 1:N) {
    vector[most - count[n] + 1] terms;
    for (k in count[n]:most) {
      terms[k - count[n] + 1] = poisson_log_lpmf(k | beta[1] + beta[2] * Y[n] / 3)
                                + binomial_lpmf({count[n], count[n] %/% 2} | k, detect);
    }
    log_lik[n] = log_sum_exp(terms);
  }
}
model {
  target += log_lik;
}
generated quantities {
  int total_rep = sum(poisson_log_rng(beta[1] + beta[2] * Y / 3));
  array[3] int caught_rep = binomial_rng(rep_array(total_rep, 3), detect);
}
