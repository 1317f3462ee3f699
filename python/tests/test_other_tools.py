"""The command's files, opened with the real ArviZ, CmdStanPy and Chromium."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import arviz as az
import cmdstanpy
import numpy as np
import pytest

COMMAND = os.environ.get("GPU_HMC") or shutil.which("gpu-hmc", path=Path(sys.executable).parent) or "gpu-hmc"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MEANS = np.array([[11, 12, 13], [21, 22, 23]])
PROGRAM = """
// </pre><script>document.title = "injected"</script><img src="x">
data { int N; vector[N] y; }
parameters { real mu; real<lower=0> sigma; matrix[2, 3] m; }
model {
  to_vector(m) ~ normal(to_vector([[11, 12, 13], [21, 22, 23]]), 0.1);
  sigma ~ exponential(1);
  y ~ normal(mu, sigma);
}
generated quantities {
  array[N] real y_rep = normal_rng(rep_vector(mu, N), sigma);
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu, sigma);
  tuple(real, array[2] int) pair = (mu, {3, 4});
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One run, stored in both formats: its folder and its JSON summary."""
    folder = tmp_path_factory.mktemp("run")
    (folder / "model.stan").write_text(PROGRAM)
    (folder / "data.json").write_text(json.dumps({"N": 40, "y": np.sin(np.arange(40)).tolist()}))
    common = "--model model.stan --data data.json --chains 32 --draws 300 --seed 1 --json"
    for output in ["--output fit.zarr --report fit.html", "--output csv --format stan-csv"]:
        done = subprocess.run([COMMAND, *common.split(), *output.split()], cwd=folder, capture_output=True, check=True)
    return folder, json.loads(done.stdout)["summary"]


@pytest.fixture(scope="module")
def tree(run):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return az.from_zarr(run[0] / "fit.zarr")


def test_arviz_finds_our_figures(run, tree):
    ours = run[1]["sigma"]
    theirs = az.summary(tree, var_names=["sigma"], round_to="none").loc["sigma"]
    assert theirs["mean"] == pytest.approx(ours["mean"], rel=1e-12)
    assert theirs["ess_bulk"] == pytest.approx(ours["ess_bulk"], rel=1e-3)
    assert theirs["r_hat"] == pytest.approx(ours["rhat"], abs=1e-4)
    nested = az.rhat_nested(tree, var_names=["sigma"], superchain_ids=tree.posterior.superchain.values)
    assert float(nested["sigma"]) == pytest.approx(ours["rhat_nested"], abs=1e-4)


def test_arviz_runs_loo_and_a_predictive_plot(tree):
    loo = az.loo(tree)
    assert loo.n_data_points == 40
    assert 0.5 < loo.p < 3
    assert "y" in az.plot_ppc_dist(tree, backend="none").data


def test_a_matrix_comes_back_in_order_from_both_formats(run, tree):
    stan = cmdstanpy.from_output_files(run[0] / "csv")
    np.testing.assert_allclose(tree.posterior["m"].mean(["chain", "draw"]), MEANS, atol=0.05)
    np.testing.assert_array_equal(stan.stan_variable("m").reshape(32, 300, 2, 3), tree.posterior["m"])
    np.testing.assert_array_equal(stan.method_variables()["energy__"].T, tree.sample_stats["energy"])
    assert list(stan.stan_variable("pair")[0][1]) == [3, 4]


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_a_browser_finds_every_figure_and_no_injected_element(run, tmp_path):
    page = run[0] / "fit.html"
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}", "--dump-dom"]
    dom = subprocess.run([CHROMIUM, *flags, page.as_uri()], capture_output=True, text=True, check=True).stdout
    assert dom.count("</svg></svg></figure>") == page.read_text().count("<figure>") > 30
    assert "<title>model: gpu-hmc report</title>" in dom
    assert "<script" not in dom
    assert "<img" not in dom
