"""The real CmdStanPy, on a folder from the installed command, with only `make` on the PATH."""

import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cmdstanpy
import numpy as np
import pytest

COMMAND = os.environ.get("GPU_HMC") or shutil.which("gpu-hmc", path=Path(sys.executable).parent) or "gpu-hmc"
# The posterior of theta is Beta(3, 9).
PROGRAM = """
data { int N; array[N] int y; }
parameters { real<lower=0, upper=1> theta; vector[2] b; }
model { y ~ bernoulli(theta); b ~ normal([1, 2], 1); }
generated quantities { real doubled = 2 * theta; }
"""
DATA = {"N": 10, "y": [0, 1, 0, 0, 0, 0, 0, 0, 0, 1]}
MEANS = np.array([0.25, 1, 2])
SDS = np.array([np.sqrt(27 / 144 / 13), 1, 1])


@pytest.fixture(scope="module")
def compile_program(tmp_path_factory):
    root = tmp_path_factory.mktemp("cmdstan")
    subprocess.run([COMMAND, "cmdstan", root / "folder"], check=True, capture_output=True)
    (root / "programs").mkdir()
    (root / "programs" / "make").symlink_to(shutil.which("make"))

    def compile_program(name, text):
        (root / f"{name}.stan").write_text(text)
        return cmdstanpy.CmdStanModel(stan_file=root / f"{name}.stan")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CMDSTAN", str(root / "folder"))
        patch.setenv("PATH", str(root / "programs"))
        yield compile_program


@pytest.fixture(scope="module")
def coin(compile_program):
    return compile_program("two words", PROGRAM)


@pytest.mark.parametrize("apart", [True, False])
def test_four_chains_of_1000_draws_have_the_exact_means(coin, apart):
    fit = coin.sample(DATA, seed=1, show_progress=False, force_one_process_per_chain=apart)
    summary = fit.summary().loc[["theta", "b[1]", "b[2]"]]
    assert fit.draws().shape[:2] == (1000, 4)
    assert (abs(summary["Mean"] - MEANS) < 5 * summary["MCSE"]).all()
    assert (summary["R_hat"] < 1.01).all()
    assert "no problems detected" in fit.diagnose()
    assert fit.inv_metric.shape == (4, 3)
    generated = coin.generate_quantities(DATA, fit)
    np.testing.assert_allclose(generated.doubled, 2 * fit.theta, rtol=1e-6)


def test_optimize_and_the_gradients_are_exact(coin):
    assert coin.optimize(DATA, seed=1).theta == pytest.approx(0.2, abs=1e-4)
    assert coin.optimize(DATA, seed=1, jacobian=True).theta == pytest.approx(0.25, abs=1e-4)
    point = {"theta": 0.25, "b": [0, 0]}
    np.testing.assert_allclose(coin.log_prob(point, DATA).iloc[0, 1:], [0, 1, 2], atol=1e-7)
    np.testing.assert_allclose(coin.log_prob(point, DATA, jacobian=False).iloc[0, 1:], [-0.5, 1, 2], atol=1e-7)
    np.testing.assert_allclose(coin.diagnose(point, DATA)["model"], [0, 1, 2], atol=1e-7)


@pytest.mark.parametrize("method", ["laplace_sample", "pathfinder", "variational"])
def test_an_approximation_is_near_the_posterior(coin, method):
    fit = getattr(coin, method)(DATA, seed=1)
    draws = np.column_stack([fit.stan_variable("theta"), fit.stan_variable("b")])
    assert draws.shape == (1000, 3)
    assert (abs(draws.mean(axis=0) - MEANS) < SDS / 3).all()


def test_an_improper_posterior_looks_bad_in_the_log_the_summary_and_diagnose(compile_program, caplog):
    model = compile_program("improper", "parameters { real a; real b; } model { a + b ~ normal(0, 1); }")
    with caplog.at_level(logging.WARNING, logger="cmdstanpy"):
        fit = model.sample(seed=1, show_progress=False)
    assert "do not trust" in caplog.text
    assert "do not trust" in fit.diagnose()
    assert fit.summary()["R_hat"].max() > 1.05


def test_mistakes_reach_the_user_with_their_places(compile_program, coin):
    with pytest.raises(ValueError, match=r"`sigma`[^$]*mistaken\.stan:1"):
        compile_program("mistaken", "parameters { real x; } model { x ~ normal(0, sigma); }")
    with pytest.raises(RuntimeError, match=r"`N`.*two words\.stan:2"):
        coin.sample(show_progress=False)
