// Many rows: a logistic regression, with a prediction for each.
data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int y;
}
parameters {
  real a;
  vector[K] b;
}
model {
  b ~ std_normal();
  y ~ bernoulli_logit(a + X * b);
}
generated quantities {
  int successes = sum(bernoulli_logit_rng(a + X * b));
}
