"""Sampling, fits, errors and interruption."""

import json
import signal
import threading

import numpy as np
import pytest

import gpu_hmc

ENDLESS = {"chains": 16, "draws": 10**8, "thin": 1, "max_gradients": 10**15, "max_seconds": 60, "device": "cpu"}


def test_eight_schools_matches_quadrature():
    fit = gpu_hmc.sample("eight_schools", chains=256, seed=1, device="cpu")
    summary = fit.summary()
    assert fit.converged
    assert "Converged" in str(fit)
    for name, mean in {"mu": 4.397, "tau": 3.598}.items():
        assert abs(summary.loc[name, "mean"] - mean) < 5 * summary.loc[name, "mcse"]


def test_the_evidence_of_eight_schools_matches_quadrature():
    found = gpu_hmc.sample("eight_schools", chains=64, seed=1, device="cpu", evidence=True).log_evidence
    assert found is not None
    assert abs(found.estimate + 31.3113) < 5 * found.mcse


def test_draws_have_shape_chain_draw_then_the_variables(fit, assert_matrix):
    assert list(fit) == ["mu", "m", "y_rep", "log_lik", "positive", "pair:1", "pair:2"]
    assert fit["m"].shape == (128, 100, 2, 3)
    assert_matrix(fit["m"])
    np.testing.assert_array_equal(fit["m[2,1]"], fit["m"][:, :, 1, 0])
    assert fit["positive"].dtype == fit["pair:2"].dtype == np.int64
    assert fit.summary().loc["mu", "mean"] == pytest.approx(fit["mu"].mean())
    with pytest.raises(KeyError, match="mu, m"):
        fit["nu"]


def test_the_command_gives_the_same_draws(command):
    fit = gpu_hmc.sample("eight_schools", chains=np.int64(64), seed=3, device="cpu", threads=1)
    printed = command("--model", "eight_schools", "--chains", 64, "--seed", 3, "--device", "cpu", "--json").stdout
    assert json.loads(printed)["summary"] == fit.to_dict()["summary"]


def test_the_command_has_the_same_messages_and_its_exit_statuses(command):
    with pytest.raises(gpu_hmc.ProgramError, match="did you mean `eight_schools`") as caught:
        gpu_hmc.Model("eight_school")
    failed = command("--model", "eight_school")
    assert failed.returncode == 1
    assert str(caught.value) in failed.stderr
    assert command("--model", "eight_schools", "--chains", 0).returncode == 2


def test_log_density_gradient_takes_one_point_or_many():
    model = gpu_hmc.Model(code="parameters { real x; real<lower=0> s; } model { target += -x^2 / 2 - s; }")
    q = np.random.default_rng(1).normal(size=(5, 300, 2))
    density, gradient = model.log_density_gradient(q)
    x, u = q[..., 0], q[..., 1]
    np.testing.assert_allclose(density, -(x**2) / 2 - np.exp(u) + u)
    np.testing.assert_allclose(gradient, np.stack([-x, 1 - np.exp(u)], axis=-1), atol=1e-12)
    density, gradient = model.log_density_gradient(model.unconstrain({"x": 2, "s": 1}))
    assert isinstance(density, float)
    assert [density, *gradient] == pytest.approx([-3, -2, 0])
    with pytest.raises(gpu_hmc.DataError, match="2 unconstrained values"):
        model.log_density_gradient([1, 2, 3])


@pytest.mark.parametrize("bounds", ["transform", "reject"])
def test_initial_values_and_a_metric_are_used_and_a_bad_fit_warns(bounds):
    model = gpu_hmc.Model(code="parameters { real<lower=0> s; } model { s ~ exponential(1); }")
    fixed = {"adapt": "none", "step_size": 1, "steps": 1, "metric": np.array([1e-10]), "warmup": 0, "draws": 10}
    with pytest.warns(gpu_hmc.ConvergenceWarning, match="cannot be trusted") as caught:
        fit = model.sample(chains=2, init=[{"s": 3}, {"s": 5}], bounds=bounds, seed=1, **fixed)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert any(problem.fatal for problem in fit.problems)
    np.testing.assert_allclose(fit["s"].mean(axis=1), [3, 5], atol=0.01)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"chains": 0}, gpu_hmc.SettingsError, "chains"),
        ({"chains": -1}, gpu_hmc.SettingsError, "chains cannot be -1"),
        ({"step_size": float("nan")}, gpu_hmc.SettingsError, "step_size"),
        ({"sampler": "gibbs"}, gpu_hmc.SettingsError, "nuts"),
        ({"metric": "full"}, gpu_hmc.SettingsError, "dense"),
        ({"device": 99}, gpu_hmc.DeviceError, "no device 99"),
        ({"init": {"m": [1, 2]}}, gpu_hmc.DataError, "`m`"),
        ({"samples": 10}, TypeError, "draws"),
    ],
)
def test_bad_options_raise_typed_errors(model, options, error, message):
    with pytest.raises(error, match=message):
        model.sample(**options)


def test_other_failures_raise_typed_errors(model, fit, store):
    with pytest.raises(gpu_hmc.ProgramError, match=r"model\.stan:1:9") as caught:
        gpu_hmc.Model(code="model { x ~ normal(0, 1); }")
    assert (caught.value.file, caught.value.line, caught.value.column) == ("model.stan", 1, 9)
    with pytest.raises(gpu_hmc.ProgramError) as caught:
        gpu_hmc.Model("absent.stan")
    assert isinstance(caught.value.__cause__, FileNotFoundError)
    with pytest.raises(gpu_hmc.SamplingError, match="never"):
        gpu_hmc.sample(code='parameters { real x; } model { if (x < 100) reject("never"); }')
    with pytest.raises(gpu_hmc.StoreError, match="force"):
        model.sample(output=store)


def test_ctrl_c_raises_and_keeps_the_draws(model):
    def interrupt(progress):
        if progress.phase == "sampling" and progress.iterations > 10:
            threading.Thread(target=signal.raise_signal, args=[signal.SIGINT]).start()
            seen.set()

    seen = threading.Event()
    with pytest.raises(KeyboardInterrupt) as caught:
        model.sample(progress=lambda progress: seen.is_set() or interrupt(progress), **ENDLESS)
    assert caught.value.fit.to_dict()["interrupted"]
    assert caught.value.fit["mu"].shape[1] > 0


def test_other_threads_run_meanwhile_and_a_callbacks_exception_ends_the_run(model):
    started, answered = threading.Event(), threading.Event()
    threading.Thread(target=lambda: started.wait(60) and answered.set()).start()

    def watch(progress):
        started.set()
        if answered.is_set():
            raise LookupError(str(progress))

    with pytest.raises(LookupError, match="16 chains"):
        model.sample(progress=watch, **ENDLESS)


@pytest.mark.filterwarnings("ignore::gpu_hmc.ConvergenceWarning")
def test_progress_goes_to_standard_error(model, capsys):
    model.sample(progress=True, **(ENDLESS | {"max_seconds": 0.5, "thin": 100}))
    captured = capsys.readouterr()
    assert "16 chains" in captured.err
    assert not captured.out
