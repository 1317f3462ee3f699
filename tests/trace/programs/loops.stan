// Loops whose length depends on parameters.
functions {
  real root(real a) {
    real x = a;
    while (1) {
      real step = (x ^ 2 - a) / (2 * x);
      if (abs(step) < 1e-3) return x - step;
      x -= step;
    }
    return 0;
  }
  real series(real rate) {
    real term = 1;
    real total = 1;
    int n = 0;
    while (term > 1e-4 * total) {
      n += 1;
      term *= rate / n ^ 1.5;
      total += term;
    }
    return log(total);
  }
}
parameters {
  vector[4] x;
}
model {
  vector[2] state = x[1:2];
  int last = 2 + 2 * (x[1] > 0.8) + (x[2] > 0);
  int i = 1;
  for (value in x) target += root(exp(2 * value) + 1) - series(exp(value));
  while (norm2(state) < 5) {
    state = [[1.5, 0.2], [-0.3, 1.7]] * state;
    if (state[1] < 0) continue;
    target += -0.1 * state[2];
  }
  target += state;
  for (n in 2:min(last, 4)) target += n * x[n] ^ 2;
  while (i <= 4) {
    if (x[i] < 0) break;
    i += 1;
  }
  target += i * x[3];
}
