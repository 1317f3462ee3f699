// Tuples as data, parameters, results and outputs.
functions {
  tuple(real, tuple(vector, int)) split(vector x) {
    return (mean(x), (x - mean(x), rows(x)));
  }
}
data {
  tuple(int<lower=1>, array[2] tuple(real, matrix[2, 2])) given;
}
parameters {
  tuple(real<lower=0>, simplex[3]) first;
  array[2] tuple(real<upper=first.1>, vector[2]) second;
  tuple(array[2] real, tuple(real<lower=0, upper=1>, vector[0])) third;
}
transformed parameters {
  tuple(real, vector[2]) swapped = second[2];
  swapped.2[1] = given.2[2].2[1, 2] * third.2.1;
}
model {
  real centre, count;
  vector[3] rest;
  (centre, (rest, count)) = split(first.2 * first.1);
  target += centre * count - dot_self(rest) + swapped.1 * given.1 - dot_self(swapped.2) + third.1[1] * third.1[2];
  for (item in second) target += item.1 * quad_form(given.2[1].2, item.2) * given.2[1].1;
}
