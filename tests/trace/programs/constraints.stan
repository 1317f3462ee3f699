// Every constraint, alone and in arrays, with bounds that are vectors, infinite, or depend on earlier parameters.
transformed data {
  vector[3] low = [-1, negative_infinity(), 0]';
  vector[3] high = [2, 1, positive_infinity()]';
}
parameters {
  real<lower=1> a;
  real<upper=a> b;
  real<lower=b, upper=a + 1> c;
  vector<lower=low, upper=high>[3] mixed;
  array[2] vector<lower={low, -exp(mixed)}>[3] repeated;
  array[2, 2] matrix<lower=0, upper=1>[2, 3] cube;
  row_vector<offset=c, multiplier=a>[2] shifted;
  vector<multiplier=exp(mixed)>[3] scaled;
  array[2] simplex[4] shares;
  simplex[1] whole;
  ordered[3] rising;
  positive_ordered[3] growing;
  unit_vector[3] direction;
  sum_to_zero_vector[4] contrast;
  sum_to_zero_matrix[3, 4] interaction;
  row_stochastic_matrix[2, 3] by_row;
  column_stochastic_matrix[3, 2] by_column;
  corr_matrix[4] correlation;
  array[2] cholesky_factor_corr[4] correlation_factor;
  cov_matrix[3] covariance;
  cholesky_factor_cov[3] square_factor;
  cholesky_factor_cov[4, 2] tall_factor;
  vector[0] nothing;
}
transformed parameters {
  vector[141] everything = append_row(to_vector({a, b, c}), append_row(mixed, rep_vector(0, 135)));
  {
    int at = 7;
    for (part in {repeated[1], repeated[2], scaled, rising, growing, direction}) {
      everything[at:at + 2] = part;
      at += 3;
    }
    for (part in {shares[1], shares[2], contrast, to_vector(cube[1, 2][:, 1:2]), append_row(shifted', shifted')}) {
      everything[at:at + 3] = part;
      at += 4;
    }
    for (x in append_col(append_col(correlation, correlation_factor[1]), append_col(correlation_factor[2], tall_factor))) {
      everything[at] = x;
      at += 1;
    }
    everything[at:at + 39] = to_vector(append_col(append_col(interaction, append_col(by_row', by_column)),
                                                  append_col(covariance, square_factor)))[1:40];
    everything[141] = square_factor[3, 2] + square_factor[3, 3];
  }
}
model {
  target += dot_product(everything, sin(linspaced_vector(141, 1, 141)));
}
