import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpu_hmc

# The matrix's elements have means 11, 12, 13, 21, ..., so that a wrong order shows.
REGRESSION = """
data {
  int<lower=0> N;
  vector[N] y;
}
parameters {
  real mu;
  matrix[2, 3] m;
}
model {
  y ~ normal(mu, 1);
  for (i in 1:2) for (j in 1:3) m[i, j] ~ normal(10 * i + j, 0.1);
}
generated quantities {
  array[N] real y_rep = normal_rng(rep_vector(mu, N), 1);
  vector[N] log_lik;
  int positive = mu > 0;
  tuple(real, array[2] int) pair = (mu, {1, 2});
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu, 1);
}
"""


@pytest.fixture(scope="session")
def y():
    return np.linspace(-1, 2, 20)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "regression.stan"
    path.write_text(REGRESSION)
    return path


@pytest.fixture(scope="session")
def model(program, y):
    return gpu_hmc.Model(program, {"N": len(y), "y": y})


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "fit.zarr"


@pytest.fixture(scope="session")
def fit(model, store):
    return model.sample(chains=128, draws=100, seed=1, device="cpu", output=store)


@pytest.fixture(scope="session")
def assert_matrix():
    """Checks draws of `m`, to five standard errors at an effective sample size of 100."""

    def check(draws):
        np.testing.assert_allclose(np.reshape(draws, (-1, 2, 3)).mean(0), [[11, 12, 13], [21, 22, 23]], atol=0.05)

    return check


@pytest.fixture(scope="session")
def command():
    """Runs the installed `gpu-hmc`."""

    def run(*arguments):
        script = Path(sys.executable).with_name("gpu-hmc")
        return subprocess.run([script, *map(str, arguments)], capture_output=True, text=True, timeout=120)

    return run
