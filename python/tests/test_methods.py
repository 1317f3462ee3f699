"""The methods beside sampling, and the habits that users of CmdStanPy and ArviZ bring."""

import json
import pickle
import re
from pathlib import Path

import arviz as az
import cmdstanpy
import numpy as np
import pandas as pd
import pytest

import gpu_hmc

APPROXIMATIONS = ["laplace", "pathfinder", "variational"]
COIN = "data { int heads; } parameters { real<lower=0, upper=1> p; } model { heads ~ binomial(100, p); }"


def test_the_manuals_forecast_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/methods.md").read_text()
    program, past, future, _, script, *_ = re.findall(r"```\w+\n(.*?)```", manual, re.S)
    monkeypatch.chdir(tmp_path)
    for name, text in {"trend.stan": program, "past.json": past, "future.json": future}.items():
        Path(name).write_text(text)
    exec(script, scope := {})
    line = np.polyfit(np.arange(1, 13), json.loads(past)["y"], 1)
    summary = scope["future"].summary("forecast")
    assert (abs(summary["mean"] - np.polyval(line, [13, 14, 15])) < 5 * summary["mcse"]).all()


def test_an_optimum_has_its_values_by_name(model, y):
    optimum = model.optimize(seed=1)
    np.testing.assert_allclose(optimum["m"], [[11, 12, 13], [21, 22, 23]], atol=1e-5)
    assert optimum["mu"] == optimum.values["mu"] == pytest.approx(y.mean(), abs=1e-5)
    assert optimum.lp == pytest.approx(-0.5 * len(y) * y.var())
    assert optimum.converged
    assert optimum.other_optima == []
    assert pickle.loads(pickle.dumps(optimum)).values == optimum.values
    with pytest.warns(gpu_hmc.ConvergenceWarning, match="unbounded") as caught:
        assert not gpu_hmc.optimize("eight_schools_centered").converged
    assert caught[0].filename == __file__


@pytest.mark.parametrize("method", APPROXIMATIONS)
def test_an_approximation_is_the_commands_and_opens_in_arviz(method, program, y, tmp_path, command, assert_matrix):
    (data := tmp_path / "data.json").write_text(json.dumps({"N": len(y), "y": y.tolist()}))
    fit = getattr(gpu_hmc, method)(program, data, seed=3, draws=500, output=tmp_path / "fit.zarr")
    assert (fit.method, fit["m"].shape, fit.converged) == (method, (1, 500, 2, 3), True)
    assert fit.pareto_k < 0.7
    assert_matrix(fit["m"])
    printed = command(method, "-m", program, "-d", data, "--seed", 3, "--draws", 500, "--json").stdout
    assert json.loads(printed)["summary"] == fit.to_dict()["summary"]
    for tree in fit.to_arviz(), az.from_zarr(tmp_path / "fit.zarr"):
        np.testing.assert_array_equal(tree.posterior["m"], fit["m"])
        assert "lp_approx" in tree.sample_stats


@pytest.mark.parametrize("method", ["optimize", *APPROXIMATIONS])
def test_cmdstanpy_reads_each_methods_files(method, model, tmp_path):
    result = getattr(model, method)(seed=1, output=tmp_path / "fit.csv")
    theirs = cmdstanpy.from_output_files(str(tmp_path))
    found = theirs.stan_variable("m", mean=False) if method == "variational" else theirs.stan_variable("m")
    np.testing.assert_allclose(found, np.squeeze(result["m"]), rtol=1e-12)


def test_generate_takes_a_fit_or_its_store_and_new_data(model, fit, store):
    new = {"N": 2, "y": [0.0, 5.0]}
    found = model.generate(fit, new, seed=1)
    np.testing.assert_allclose(found["log_lik"][..., 1], -0.5 * ((5 - fit["mu"]) ** 2 + np.log(2 * np.pi)))
    np.testing.assert_array_equal(model.generate(store, new, seed=1)["y_rep"], found["y_rep"])
    with pytest.raises(gpu_hmc.DataError, match="`tau` is not in the fit"):
        gpu_hmc.generate("eight_schools", fit=fit)


def test_coords_and_dims_reach_arviz_and_the_store(model, tmp_path):
    days = pd.date_range("2024-01-01", periods=20)
    coords = {"side": ["left", "rïght"], "dose": [0.5, 1, 2], "day": days}
    dims = {"m": ["side", "dose"], "y": "day", "y_rep": ["day"]}
    fit = model.sample(seed=1, coords=coords, dims=dims, output=tmp_path / "fit.zarr")
    for tree in fit.to_arviz(), az.from_zarr(tmp_path / "fit.zarr"), gpu_hmc.read(tmp_path / "fit.zarr").to_arviz():
        np.testing.assert_array_equal(tree.posterior["m"].sel(side="rïght", dose=0.5), fit["m[2,1]"])
        assert tree.observed_data["y"].dims == tree.posterior_predictive["y"].dims[2:] == ("day",)
    assert (fit.to_arviz(coords={"day": days}).observed_data["day"] == days).all()
    with pytest.raises(gpu_hmc.SettingsError, match="`side` has 1 positions, but 2 in `m`"):
        fit.to_arviz(coords={"side": ["left"]})
    with pytest.raises(gpu_hmc.SettingsError, match="3 dimensions of `m`"):
        model.sample(dims={"m": ["a", "b", "c"]})


def test_a_summary_and_a_run_can_be_of_some_variables(model, fit):
    assert list(fit.summary(["m[2,1]", "mu"]).index) == ["m[2,1]", "mu"]
    assert len(fit.summary("m", "pair")) == 9
    with pytest.raises(KeyError, match="no variable 'q'"):
        fit.summary("q")
    assert list(model.sample(variables=["positive", "mu"], seed=1)) == ["mu", "positive"]


def test_initial_values_come_from_a_fit_a_store_an_optimum_or_a_function(model, fit, store):
    def starts(init):
        return model.sample(fixed_param=True, chains=3, draws=1, init=init, seed=1)["mu"][:, 0]

    for earlier in fit, store:
        np.testing.assert_array_equal(starts(earlier), fit["mu"][:3, -1])
    np.testing.assert_allclose(starts(model.optimize()), 0.5, atol=1e-5)
    np.testing.assert_array_equal(starts(lambda chain: {"mu": chain}), [0, 1, 2])
    np.testing.assert_array_equal(starts(lambda: {"mu": 7}), [7, 7, 7])


def test_constrain_undoes_unconstrain():
    model = gpu_hmc.Model(
        code="""parameters { real<lower=0> s; cov_matrix[2] c; } transformed parameters { real t = 2 * s; }
        generated quantities { int n = poisson_rng(1000 * s); }"""
    )
    q = model.unconstrain({"s": 3, "c": [[2, 1], [1, 4]]})
    values = model.constrain(q)
    assert list(values) == ["s", "c", "t"]
    np.testing.assert_allclose([values["s"], values["t"], *values["c"].flat], [3, 6, 2, 1, 1, 4])
    many = model.constrain(np.tile(q, (5, 3, 1)), generated=True)
    assert (many["c"].shape, many["n"].shape, many["n"].dtype) == ((5, 3, 2, 2), (5, 3), np.int64)
    assert len(set(many["n"].flat)) > 1


def test_a_run_is_resumed_with_its_own_settings(model, tmp_path):
    settings = {"chains": 64, "seed": 4, "adapt_delta": 0.9}
    model.sample(draws=100, output=tmp_path / "fit.zarr", **settings)
    resumed = model.sample(draws=150, output=tmp_path / "fit.zarr", resume=True)
    np.testing.assert_array_equal(resumed["m"], model.sample(draws=150, **settings)["m"])
    with pytest.raises(gpu_hmc.SettingsError, match="different seed"):
        model.sample(output=tmp_path / "fit.zarr", resume=True, seed=5)


def test_stans_names_are_ours_by_another_name(model):
    ours = model.sample(seed=1, target_accept=0.9, max_depth=8, warmup=100, draws=100, thin=2)
    stans = model.sample(seed=1, adapt_delta=0.9, max_treedepth=8, iter_warmup=100, iter_sampling=200, thin=2)
    np.testing.assert_array_equal(ours["mu"], stans["mu"])
    with pytest.raises(TypeError, match="give only one"):
        model.sample(adapt_delta=0.9, target_accept=0.8)
    with pytest.raises(TypeError, match="unknown option 'chains'"):
        model.laplace(chains=4)


def test_each_data_set_gets_its_own_fit_or_error(tmp_path):
    datasets = [{"heads": 10}, {}, {"heads": 80}]
    with pytest.warns(gpu_hmc.ConvergenceWarning, match="1 of 3 data sets"):
        first, failed, last = gpu_hmc.sample_each(code=COIN, data=datasets, seed=5, output=tmp_path / "fits")
    assert isinstance(failed, gpu_hmc.DataError)
    summary = first.summary().loc["p"]
    assert abs(summary["mean"] - 11 / 102) < 5 * summary["mcse"]
    np.testing.assert_array_equal(last["p"], gpu_hmc.sample(code=COIN, data=datasets[2], seed=7)["p"])
    np.testing.assert_array_equal(last["p"], gpu_hmc.read(tmp_path / "fits/2.zarr")["p"])


def test_ctrl_c_keeps_the_fits_that_were_done():
    def interrupt(progress):
        if progress.iterations >= 2:
            raise KeyboardInterrupt

    with pytest.raises(gpu_hmc.Interrupted) as caught:
        gpu_hmc.sample_each(code=COIN, data=[{"heads": 10}] * 5000, progress=interrupt)
    assert caught.value.fits[0].converged
    assert isinstance(caught.value.fits[-1], gpu_hmc.SamplingError)
