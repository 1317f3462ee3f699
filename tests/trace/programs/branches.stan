// Control flow that depends on parameters. A side that is not taken must add no value, NaN or rejection.
functions {
  real huber(real x) {
    if (abs(x) < 0.5) return 0.5 * x ^ 2;
    else if (x > 0) return 0.5 * (x - 0.25);
    return 0.5 * (-x - 0.25);
  }
  int first_positive(vector x) {
    for (i in 1:rows(x)) {
      if (x[i] > 0) return i;
    }
    return 0;
  }
  real safe_log(real x) {
    if (x <= 0) reject("not positive: ", x);
    return log(x);
  }
}
parameters {
  vector[6] x;
}
transformed parameters {
  vector[6] y = x;
  real total = 0;
  for (i in 1:6) {
    if (x[i] > 0) {
      int last = 2;
      vector[last] pair;
      last += 1;
      pair[last - 1] = sqrt(x[i]);
      y[i] = safe_log(x[i]) + pair[2];
    } else if (x[i] < -0.5) {
      y[i] *= log(-x[i]);
    }
  }
  for (i in 1:6) {
    if (x[i] > 0.8) continue;
    total += x[i];
    if (total < -0.6) break;
    total += 0.1 * x[i] ^ 2;
  }
}
model {
  int k = first_positive(-x);
  int count = 0;
  vector[7] bins = rep_vector(0, 7);
  for (value in x) {
    target += -huber(value);
    count += value > 0;
    bins[count + 1] += value ^ 3;
  }
  target += y + total + (k > 0 && x[k] < -0.1 ? x[k] ^ 2 : 0);
  target += dot_product(bins, linspaced_vector(7, 1, 7));
  // Under a branch, the constants that `~` drops are part of the model.
  for (i in 1:6) {
    if (x[i] > 0) {
      x[i] ~ normal(0, 3);
      2 ~ poisson(5);
    } else {
      x[i] ~ cauchy(0, 0.5);
      1.5 ~ gamma(2, exp(x[i]));
    }
  }
}
