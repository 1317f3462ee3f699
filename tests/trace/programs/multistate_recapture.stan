// Two sites and death, by the forward algorithm in logarithms, with transitions that cannot happen.
data {
  int M, T;
  array[M, T] int<lower=0, upper=1> seen;
}
parameters {
  vector<lower=0, upper=1>[2] survive, move, detect;
}
transformed parameters {
  array[3] simplex[3] step;
  step[1] = [survive[1] * (1 - move[1]), survive[1] * move[1], 1 - survive[1]]';
  step[2] = [survive[2] * move[2], survive[2] * (1 - move[2]), 1 - survive[2]]';
  step[3] = [0, 0, 1]';
}
model {
  for (m in 1:M) {
    vector[3] forward = log([0.5, 0.5, 0]');
    for (t in 1:T) {
      vector[3] next;
      vector[3] found = append_row(detect, 0);
      for (to in 1:3) {
        array[3] real ways;
        for (from in 1:3) ways[from] = forward[from] + log(step[from, to]);
        next[to] = log_sum_exp(ways) + (seen[m, t] ? log(found[to]) : log1m(found[to]));
      }
      forward = next;
    }
    target += log_sum_exp(forward);
  }
}
