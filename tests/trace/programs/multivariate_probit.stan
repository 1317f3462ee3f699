// Correlated binary outcomes, by the sequential transform of Geweke, Hajivassiliou and Keane.
data {
  int M, T;
  array[M, T] int<lower=0, upper=1> seen;
}
parameters {
  vector[3] mu;
  cholesky_factor_corr[3] L;
  array[M, 3] real<lower=0, upper=1> u;
}
model {
  L ~ lkj_corr_cholesky(4);
  for (m in 1:M) {
    vector[3] z;
    real earlier = 0;
    for (d in 1:3) {
      real bound = Phi(-(mu[d] + earlier) / L[d, d] / 2);
      z[d] = inv_Phi(seen[m, d] ? bound + (1 - bound) * u[m, d] : bound * u[m, d]);
      target += seen[m, d] ? log1m(bound) : log(bound);
      if (d < 3) earlier = L[d + 1, 1:d] * head(z, d);
    }
  }
}
