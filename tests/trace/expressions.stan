// The frame around each line of expressions.txt. `total` weighs every element differently, so that order matters.
functions {
  real total(real x) { return x; }
  real total(matrix x) {
    real t = rows(x) + 0.1 * cols(x);
    for (j in 1:cols(x)) for (i in 1:rows(x)) t += x[i, j] * sin(i + 3.3 * j);
    return t;
  }
  real total(vector x) { return total(to_matrix(x)); }
  real total(row_vector x) { return total(to_matrix(x)); }
  real total(array[] real x) { return 1 + total(to_vector(x)); }
  real total(array[,] real x) { return 1 + total(to_matrix(x)); }
  real total(array[] vector x) {
    real t = 0;
    for (i in 1:size(x)) t += i * total(x[i]);
    return t;
  }
  vector job(vector shared, vector own, data array[] real x, array[] int k) {
    return [sum(shared) * own[1], x[1] * own[2] ^ k[1]]';
  }
  real part(array[] real slice, int first, int last, vector weights) {
    return dot_product(to_vector(slice), weights[first:last]);
  }
}
transformed data {
  matrix[3, 3] K = [[2, 0.5, 0], [0.5, 3, -1], [0, -1, 1.5]];
  matrix[4, 2] X = [[1, 2], [0.5, -1], [3, 0], [-2, 1]];
  array[4] int n = {3, 1, 2, 3};
  array[20] real grid = linspaced_array(20, 0, 9.5);
  matrix[20, 20] G = add_diag(gp_exponential_cov(grid, 1, 2), 0.5);
}
parameters {
  real a;
  real b;
  vector[3] v;
  vector[3] w;
  row_vector[3] r;
  array[3] real x;
  array[3] vector[2] p;
  matrix[3, 3] A;
  matrix[3, 2] B;
  vector[20] z;
}
model {
  real s = exp(a);
  real t = exp(b);
  matrix[3, 3] S = A * A' + K;
  matrix[3, 3] C = A + K[{2, 3, 1}];  // A is singular at the point that is tried.
  matrix[3, 3] L = [[s, 0, 0], [v[1], t, 0], [v[2], v[3], 1.5]];
  matrix[20, 20] H = G + z * z';
  matrix[3, 3] T = [softmax(v)', softmax(w)', [0, 0.3, 0.7]];
  int k = (a > 0) + (b > 0) + 1;
  target += total(EXPRESSION);
}
