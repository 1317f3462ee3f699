"""Models and fits in other processes."""

import multiprocessing
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from dask.distributed import Client

import gpu_hmc


def test_a_model_pickles_without_its_files(tmp_path):
    (tmp_path / "prior.stan").write_text("x ~ normal(center, 1);")
    (tmp_path / "main.stan").write_text(
        "data { real low; } transformed data { real center = normal_rng(0, 1); }"
        "parameters { real<lower=low> x; } model {\n#include prior.stan\n}"
    )
    model = gpu_hmc.Model(tmp_path / "main.stan", {"low": -np.inf}, seed=7)
    for path in tmp_path.iterdir():
        path.unlink()
    copy = pickle.loads(pickle.dumps(model))
    assert copy.log_density_gradient([0.5]) == model.log_density_gradient([0.5])


def test_a_fit_pickles(fit):
    copy = pickle.loads(pickle.dumps(fit))
    np.testing.assert_array_equal(copy["m"], fit["m"])
    assert copy.to_dict() == fit.to_dict()


def test_runs_on_a_dask_cluster_combine(model, y):
    options = {"chains": 64, "draws": 100, "device": "cpu"}
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        fits = client.gather([client.submit(model.sample, seed=seed, **options) for seed in range(3)])
        with pytest.raises(gpu_hmc.SettingsError):
            client.submit(model.sample, chains=0).result()
    pooled = gpu_hmc.combine(fits)
    mu = pooled.summary().loc["mu"]
    assert pooled.converged
    assert pooled["mu"].shape == (192, 100)
    assert abs(mu["mean"] - y.mean()) < 5 * mu["mcse"]
    np.testing.assert_array_equal(fits[0]["mu"], model.sample(seed=0, **options)["mu"])


def test_only_independent_runs_of_one_model_combine(fit, program, y):
    other = gpu_hmc.sample(program, {"N": len(y), "y": y + 1}, seed=2, device="cpu")
    for fits, message in [([fit, fit], "seed"), ([fit, other], "data"), ([], "no")]:
        with pytest.raises(gpu_hmc.Error, match=message):
            gpu_hmc.combine(fits)


@pytest.mark.skipif(sys.platform != "linux", reason="forking is unsafe elsewhere")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_after_a_run_can_sample(model, fit):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(model.sample, kwds={"chains": 128, "draws": 100, "seed": 1, "device": "cpu"})
        np.testing.assert_array_equal(result.get(timeout=60)["mu"], fit["mu"])


@pytest.mark.skipif(sys.platform != "linux", reason="the messages are Mesa's")
def test_drivers_print_nothing_outside_a_desktop_session():
    script = """import gpu_hmc
try:
    gpu_hmc.sample("correlated_gaussian", chains=32, device="gpu", seed=1, progress=False)
except gpu_hmc.DeviceError:
    raise SystemExit(9)"""
    bare = {name: value for name, value in os.environ.items() if name not in {"XDG_RUNTIME_DIR", "NODEVICE_SELECT"}}
    finished = subprocess.run([sys.executable, "-c", script], env=bare, capture_output=True, text=True, timeout=120)
    if finished.returncode == 9:
        pytest.skip("there is no adapter")
    assert (finished.returncode, finished.stderr) == (0, "")
