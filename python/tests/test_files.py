"""Our files, read by the real ArviZ and CmdStanPy."""

import json
import warnings

import arviz as az
import cmdstanpy
import matplotlib
import numpy as np
import pytest
import xarray as xr

import gpu_hmc

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def tree(fit, store):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return az.from_zarr(store).load()


def test_the_store_holds_what_to_arviz_gives(fit, tree, y, assert_matrix):
    xr.testing.assert_equal(tree, fit.to_arviz())
    assert_matrix(tree.posterior["m"].values)
    np.testing.assert_array_equal(tree.observed_data["y"], y)
    np.testing.assert_array_equal(tree.posterior_predictive["y"], fit["y_rep"])
    assert tree.sample_stats["diverging"].dtype == bool


def test_arviz_agrees_with_our_summary(fit, tree):
    ours = fit.summary().loc["mu"]
    theirs = az.summary(tree, var_names=["mu"], round_to="none").loc["mu"]
    for name, their_name in {"mean": "mean", "sd": "sd", "ess_bulk": "ess_bulk", "rhat": "r_hat"}.items():
        assert ours[name] == pytest.approx(theirs[their_name], rel=1e-3)
    nested = az.rhat_nested(tree, var_names=["mu"], superchain_ids=tree.posterior["superchain"].values)
    assert ours["rhat_nested"] == pytest.approx(float(nested["mu"]), abs=1e-3)


def test_loo_matches_the_exact_predictive_density(tree, y):
    others = len(y) - 1
    variance = 1 + 1 / others
    exact = np.sum(-((y - (y.sum() - y) / others) ** 2) / (2 * variance) - np.log(2 * np.pi * variance) / 2)
    # The estimate's Monte Carlo error is about 1 / sqrt(ESS), and the ESS is over 1000.
    assert az.loo(tree).elpd == pytest.approx(exact, abs=5 / np.sqrt(1000))


def test_arviz_plots_a_predictive_check(tree, tmp_path):
    az.plot_ppc_dist(tree, num_samples=5).savefig(tmp_path / "check.png")
    assert (tmp_path / "check.png").stat().st_size > 5000


def test_cmdstanpy_reads_the_commands_csv_files(command, program, y, tmp_path, assert_matrix):
    data, folder = tmp_path / "data.json", tmp_path / "chains"
    data.write_text(json.dumps({"N": len(y), "y": y.tolist()}))
    options = ["--chains", 4, "--draws", 1000, "--seed", 1, "--output", folder, "--format", "stan-csv"]
    finished = command("--model", program, "--data", data, *options)
    assert finished.returncode == 0, finished.stderr
    theirs, ours = cmdstanpy.from_output_files(folder), gpu_hmc.read(folder)
    assert_matrix(theirs.stan_variable("m"))
    np.testing.assert_array_equal(theirs.stan_variable("m"), ours["m"].reshape(-1, 2, 3))
    assert theirs.method_variables()["divergent__"].shape == (1000, 4)


def test_a_store_reads_back_and_a_report_is_written(fit, store, tmp_path):
    stored = gpu_hmc.read(store)
    np.testing.assert_array_equal(stored["m"], fit["m"])
    stored.report(tmp_path / "report.html")
    assert "Converged" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_large_log_lik_leaves_the_parameters_whole():
    code = """parameters { real alpha; } model { alpha ~ std_normal(); }
        generated quantities { vector[500] log_lik = rep_vector(alpha, 500); real twice = 2 * alpha; }"""
    fit = gpu_hmc.sample(code=code, chains=32, draws=380, memory=2, seed=1, device="cpu")
    assert fit["alpha"].shape == (32, 380)
    variables, chains, draws = fit.thinned
    assert variables == ["log_lik", "twice"]
    np.testing.assert_array_equal(fit["twice"], 2 * fit["alpha"][np.ix_(chains, draws)])
    tree = fit.to_arviz()
    assert tree.posterior["alpha"].shape == (32, 380)
    assert (tree.posterior_thinned["twice"] - 2 * tree.posterior["alpha"] == 0).sum() == fit["twice"].size
    assert list(tree.log_likelihood["draw"]) == draws


def test_only_our_own_files_are_replaced(fit, model, program, tmp_path):
    text = program.read_text()
    with pytest.raises(gpu_hmc.StoreError, match="left alone"):
        fit.report(program)
    assert program.read_text() == text
    for _ in range(2):
        fit.report(tmp_path / "report.html")
    survey = tmp_path / "survey_2.csv"
    survey.write_text("age,income")
    with pytest.raises(gpu_hmc.StoreError, match="left alone"):
        model.sample(chains=4, output=tmp_path / "survey.csv", force=True)
    assert survey.read_text() == "age,income"
