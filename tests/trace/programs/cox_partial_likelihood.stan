// Cox regression, with the subjects sorted and the design orthogonalised in transformed data.
data {
  int N, K;
  matrix[N, K] X;
  vector<lower=0>[N] time;
  array[N] int<lower=0, upper=1> flag;
}
transformed data {
  array[N] int order = sort_indices_desc(time);
  matrix[N, K - 1] sorted = X[order, 2:];
  matrix[K - 1, K - 1] R = cholesky_decompose(crossprod(sorted))';
  matrix[N, K - 1] Q = sorted / R;
}
parameters {
  vector[K - 1] theta;
}
model {
  vector[N] risk = Q * theta;
  real at_risk = negative_infinity();
  for (n in 1:N) {
    at_risk = log_sum_exp(at_risk, risk[n]);
    if (flag[order[n]]) target += risk[n] - at_risk;
  }
  theta ~ double_exponential(0, 3);
}
generated quantities {
  vector[K - 1] hazard_ratio = exp(R \ theta);
}
