// A factor model with triangular loadings, and with some of the data missing.
data {
  int N, K;
  matrix[N, K] X;
  array[N] int flag;
}
transformed data {
  array[N - sum(flag)] int missing;
  {
    int at = 1;
    for (n in 1:N) if (!flag[n]) {
      missing[at] = n;
      at += 1;
    }
  }
}
parameters {
  cholesky_factor_cov[K, 2] loadings;
  vector<lower=0>[K] uniqueness;
  vector[size(missing)] imputed;
}
model {
  matrix[N, K] complete = X;
  array[N] row_vector[K] cases;
  complete[missing, 2] = imputed;
  for (n in 1:N) cases[n] = complete[n];
  cases ~ multi_normal(zeros_row_vector(K), tcrossprod(loadings) + diag_matrix(uniqueness));
}
generated quantities {
  vector[K] communality = rows_dot_self(loadings) ./ (rows_dot_self(loadings) + uniqueness);
  array[K] int ranking = sort_indices_desc(communality);
}
