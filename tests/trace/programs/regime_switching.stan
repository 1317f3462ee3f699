// Markov-switching volatility, with the most probable path by Viterbi's algorithm.
data {
  int N;
  vector[N] Y;
}
parameters {
  array[3] simplex[3] from;
  positive_ordered[3] sigma;
  real phi;
}
transformed parameters {
  matrix[3, 3] transition = [from[1]', from[2]', from[3]'];
  matrix[3, N] emission;
  for (t in 1:N) for (k in 1:3) emission[k, t] = normal_lpdf(Y[t] | t > 1 ? phi * Y[t - 1] : 0, sigma[k] / 2);
}
model {
  row_vector[3] forward = rep_row_vector(1.0 / 3, 3);
  for (t in 1:N) {
    forward = (forward * transition) .* exp(emission[:, t])';
    target += log(sum(forward));
    forward /= sum(forward);
  }
}
generated quantities {
  array[N] int<lower=1, upper=3> path;
  {
    array[N, 3] int back;
    matrix[N, 3] best = rep_matrix(negative_infinity(), N, 3);
    best[1] = emission[:, 1]';
    for (t in 2:N) for (k in 1:3) for (j in 1:3) {
      real candidate = best[t - 1, j] + log(transition[j, k]) + emission[k, t];
      if (candidate > best[t, k]) {
        back[t, k] = j;
        best[t, k] = candidate;
      }
    }
    for (k in 1:3) if (best[N, k] == max(best[N])) path[N] = k;
    for (t in 1:(N - 1)) path[N - t] = back[N - t + 1, path[N - t + 1]];
  }
}
