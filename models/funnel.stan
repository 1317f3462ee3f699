// Neal's funnel in ten dimensions: v sets the scale of the other nine, so no one step size suits all of it.
parameters {
  real v;
  vector[9] x;
}
model {
  v ~ normal(0, 3);
  x ~ normal(0, exp(v / 2));
}
