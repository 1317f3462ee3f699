// Many parameters: the two-parameter model of item responses.
data {
  int J;
  int K;
  array[J, K] int y;
}
parameters {
  vector[J] ability;
  vector[K] difficulty;
  vector<lower=0>[K] sharpness;
}
model {
  ability ~ std_normal();
  difficulty ~ normal(0, 2);
  sharpness ~ lognormal(0, 0.5);
  for (k in 1:K) y[, k] ~ bernoulli_logit(sharpness[k] * (ability - difficulty[k]));
}
generated quantities {
  array[K] int correct;
  for (k in 1:K) correct[k] = sum(bernoulli_logit_rng(sharpness[k] * (ability - difficulty[k])));
}
