// In the style that brms writes with threading: a zero-inflated negative binomial with a regularised horseshoe.
functions {
  array[] int sequence(int start, int end) {
    array[end - start + 1] int seq;
    for (n in 1:num_elements(seq)) seq[n] = n + start - 1;
    return seq;
  }
  real inflated_lpmf(int y, real eta, real phi, real zi) {
    if (y == 0) {
      return log_sum_exp(bernoulli_lpmf(1 | zi), bernoulli_lpmf(0 | zi) + neg_binomial_2_log_lpmf(0 | eta, phi));
    }
    return bernoulli_lpmf(0 | zi) + neg_binomial_2_log_lpmf(y | eta, phi);
  }
  vector horseshoe_scales(vector lambda, real tau, real c2) {
    vector[rows(lambda)] lambda2 = square(lambda);
    return sqrt(c2 * lambda2 ./ (c2 + tau ^ 2 * lambda2)) * tau;
  }
  real partial_log_lik_lpmf(array[] int seq, int start, int end, data array[] int Y, data matrix X, vector b,
                            real shape, real zi) {
    real ptarget = 0;
    vector[end - start + 1] mu = X[start:end] * b;
    for (n in 1:rows(mu)) ptarget += inflated_lpmf(Y[n + start - 1] | mu[n], shape, zi);
    return ptarget;
  }
}
data {
  int<lower=1> N;
  array[N] int count;
  int<lower=1> K;
  matrix[N, K] X;
}
transformed data {
  array[N] int seq = sequence(1, N);
}
parameters {
  vector[K] zb;
  real<lower=0> hs_global;
  real<lower=0> hs_slab;
  vector<lower=0>[K] hs_local;
  real<lower=0> shape;
  real<lower=0, upper=1> zi;
}
transformed parameters {
  vector[K] b = zb .* horseshoe_scales(hs_local, hs_global, 4 * hs_slab);
}
model {
  target += reduce_sum(partial_log_lik_lpmf, seq, 4, count, X, b, shape, zi);
  target += student_t_lpdf(hs_global | 1, 0, 1) - log(0.5) + inv_gamma_lpdf(hs_slab | 2, 2);
  target += student_t_lpdf(hs_local | 1, 0, 1) - rows(hs_local) * log(0.5) + std_normal_lpdf(zb);
  target += inv_gamma_lpdf(shape | 0.4, 0.3) + beta_lpdf(zi | 1, 1);
}
