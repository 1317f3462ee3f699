// Capture and recapture with survival that varies in time, and individual detection.
functions {
  int sighting(array[] int history, int step) {
    int t = step > 0 ? 1 : size(history);
    while (t >= 1 && t <= size(history)) {
      if (history[t]) return t;
      t += step;
    }
    return 0;
  }
}
data {
  int M, T;
  array[M, T] int<lower=0, upper=1> seen;
}
parameters {
  vector<lower=0, upper=1>[T - 1] survival;
  real centre;
  real<lower=0, upper=5> spread;
  vector<offset=centre, multiplier=spread>[M] wariness;
}
model {
  wariness ~ normal(centre, spread);
  for (m in 1:M) {
    int first = sighting(seen[m], 1), last = sighting(seen[m], -1);
    real detect = inv_logit(wariness[m]);
    real unseen = 1;
    if (first == 0) continue;
    for (t in (first + 1):last) {
      1 ~ bernoulli(survival[t - 1]);
      seen[m, t] ~ bernoulli(detect);
    }
    for (t in reverse(linspaced_int_array(T - 1, 1, T - 1))) {
      if (t < last) break;
      unseen = 1 - survival[t] + survival[t] * (1 - detect) * unseen;
    }
    1 ~ bernoulli(unseen);
  }
}
