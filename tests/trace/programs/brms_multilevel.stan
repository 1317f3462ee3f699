// In the style that brms writes: correlated varying effects, a monotonic effect and a distributional parameter.
functions {
  matrix scale_effects(matrix z, vector SD, matrix L) {
    return transpose(diag_pre_multiply(SD, L) * z);
  }
  real monotonic(vector scale, int i) {
    if (i == 0) return 0;
    else return rows(scale) * sum(scale[1:i]);
  }
}
data {
  int<lower=1> N;
  vector[N] Y;
  int<lower=1> K;
  matrix[N, K] X;
  array[N] int Xmo_1;
  int<lower=1> N_1;
  array[N] int<lower=1> J_1;
  int prior_only;
}
transformed data {
  int Kc = K - 1;
  matrix[N, Kc] Xc;
  vector[Kc] means_X;
  for (i in 2:K) {
    means_X[i - 1] = mean(X[, i]);
    Xc[, i - 1] = X[, i] - means_X[i - 1];
  }
}
parameters {
  vector[Kc] b;
  real Intercept;
  simplex[3] simo_1;
  vector[1] bsp;
  real Intercept_sigma;
  real<lower=1> nu;
  vector<lower=0>[2] sd_1;
  matrix[2, N_1] z_1;
  cholesky_factor_corr[2] L_1;
}
transformed parameters {
  matrix[N_1, 2] r_1 = scale_effects(z_1, sd_1, L_1);
  real lprior = 0;
  lprior += student_t_lpdf(Intercept | 3, 0.1, 2.5) + dirichlet_lpdf(simo_1 | rep_vector(1, 3));
  lprior += gamma_lpdf(nu | 2, 0.1) - 1 * gamma_lccdf(1 | 2, 0.1);
  lprior += student_t_lpdf(sd_1 | 3, 0, 2.5) - 2 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += lkj_corr_cholesky_lpdf(L_1 | 1);
}
model {
  if (!prior_only) {
    vector[N] mu = rep_vector(0.0, N);
    vector[N] sigma = rep_vector(0.0, N);
    mu += Intercept + Xc * b;
    sigma += Intercept_sigma;
    for (n in 1:N) mu[n] += bsp[1] * monotonic(simo_1, Xmo_1[n]) + r_1[J_1[n], 1] + r_1[J_1[n], 2] * X[n, 2];
    sigma = exp(sigma);
    target += student_t_lpdf(Y | nu, mu, sigma);
  }
  target += lprior;
  target += std_normal_lpdf(to_vector(z_1));
}
generated quantities {
  real b_Intercept = Intercept - dot_product(means_X, b);
  corr_matrix[2] Cor_1 = multiply_lower_tri_self_transpose(L_1);
  vector<lower=-1, upper=1>[1] cor_1;
  for (k in 1:2) for (j in 1:(k - 1)) cor_1[choose(k - 1, 2) + j] = Cor_1[j, k];
}
