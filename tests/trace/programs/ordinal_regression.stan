// Cumulative logit, probit and adjacent-category models, with an induced Dirichlet prior on the cut points.
// Stan only approximates the gradient of the normal log cdf.
functions {
  real induced_dirichlet_lpdf(vector c, vector alpha) {
    int K = num_elements(c) + 1;
    vector[K - 1] above = inv_logit(-c);
    matrix[K, K] J = rep_matrix(0, K, K);
    J[:, 1] = ones_vector(K);
    for (k in 2:K) {
      J[k, k] = -above[k - 1] * (1 - above[k - 1]);
      J[k - 1, k] = -J[k, k];
    }
    return dirichlet_lpdf(append_row(1, above) - append_row(above, 0) | alpha) + log_determinant(J);
  }
}
data {
  int N, K;
  matrix[N, K] X;
  array[N] int Xmo_1;
}
transformed data {
  array[N] int grade;
  for (n in 1:N) grade[n] = Xmo_1[n] + 1;
}
parameters {
  vector[K] beta;
  ordered[3] cuts;
}
model {
  vector[N] eta = X * beta / 2;
  cuts ~ induced_dirichlet(rep_vector(2, 4));
  grade ~ ordered_logistic(eta, cuts);
  for (n in 1:N) {
    grade[n] ~ ordered_probit(eta[n] / 2, cuts / 2);
    grade[n] ~ categorical_logit(append_row(0, cumulative_sum(eta[n] - cuts)));
  }
}
generated quantities {
  array[4] int table_rep = zeros_int_array(4);
  for (n in 1:N) table_rep[categorical_rng(softmax(append_row(0, cumulative_sum(X[n] * beta - cuts))))] += 1;
}
