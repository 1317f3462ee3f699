// Repeated oral doses into two compartments, by matrix exponentials, with a lag time and a limit of detection.
// Stan only approximates the gradient of the normal log cdf.
data {
  int N;
  vector[N] Y, time;
  array[N] int flag;
}
parameters {
  vector<lower=0>[4] rate;
  real<lower=0, upper=1> lag;
  real<lower=0> sigma;
}
transformed parameters {
  vector[5] level;
  {
    matrix[3, 3] flow = [[-rate[1], 0, 0], [rate[1], -rate[2] - rate[3], rate[4]], [0, rate[3], -rate[4]]];
    vector[3] amount = zeros_vector(3);
    for (n in 1:5) {
      amount[1] += 10 * (n % 2);
      amount = matrix_exp(flow * fmax(time[n] + 0.3 - lag, 0.1)) * amount;
      level[n] = amount[2];
    }
  }
}
model {
  rate ~ lognormal(0, 1);
  for (n in 1:5) {
    if (flag[n]) exp(Y[n]) ~ lognormal(log(level[n]), sigma);
    else target += normal_lcdf(0.5 | level[n], 2 * sigma);
  }
}
