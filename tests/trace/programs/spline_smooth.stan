// B-splines by recursion, a random-walk prior, and a skewed response.
functions {
  vector basis(array[] real t, array[] real knots, int at, int order) {
    vector[size(t)] left = rep_vector(0, size(t)), right = rep_vector(0, size(t));
    if (order == 1) {
      for (i in 1:size(t)) left[i] = knots[at] <= t[i] && t[i] < knots[at + 1];
      return left;
    }
    if (knots[at] != knots[at + order - 1]) left = (to_vector(t) - knots[at]) / (knots[at + order - 1] - knots[at]);
    if (knots[at + 1] != knots[at + order]) right = (knots[at + order] - to_vector(t)) / (knots[at + order] - knots[at + 1]);
    return left .* basis(t, knots, at, order - 1) + right .* basis(t, knots, at + 1, order - 1);
  }
}
data {
  int N;
  vector[N] Y, time;
}
transformed data {
  array[11] real knots = append_array(append_array(rep_array(0.0, 3), linspaced_array(5, 0, 3)), rep_array(3.0, 3));
  matrix[7, N] B;
  for (k in 1:7) B[k, :] = to_row_vector(basis(to_array_1d(time), knots, k, 4));
}
parameters {
  row_vector[7] steps;
  real<lower=0> tau, sigma;
  real skew;
}
model {
  steps ~ std_normal();
  Y ~ skew_normal(to_vector(cumulative_sum(steps * tau) * B), sigma + 1, skew);
}
