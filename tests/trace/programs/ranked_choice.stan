// Plackett-Luce rankings of ragged length, with tastes from a stick-breaking mixture.
transformed data {
  array[12] int item = {1, 3, 2, 4, 1, 2, 4, 3, 1, 3, 4, 2};
  array[4] int length = {3, 2, 4, 3};
}
parameters {
  array[3] sum_to_zero_vector[4] worth;
  vector<lower=0, upper=1>[2] breaks;
  real<lower=0> concentration;
}
transformed parameters {
  simplex[3] weight;
  weight[1:2] = breaks .* exp(append_row(0, cumulative_sum(log1m(breaks))[1:1]));
  weight[3] = prod(1 - breaks);
}
model {
  int start = 1;
  breaks ~ beta(1, concentration);
  for (size_of in length) {
    array[size_of] int ranking = segment(item, start, size_of);
    vector[3] classes = log(weight);
    for (k in 1:3) for (place in 1:(size_of - 1)) classes[k] += log_softmax(worth[k][ranking[place:]])[1];
    target += log_sum_exp(classes);
    start += size_of;
  }
}
generated quantities {
  array[4] int standing;
  for (i in 1:4) standing[i] = 4 - rank(worth[1], i);
  vector[4] best_first = worth[2, sort_indices_desc(worth[2])];
  int class_rep = categorical_rng(weight);
  vector[4] worth_rep = worth[class_rep];
}
