"""JAX and NumPyro on one model, in f32, on JAX's default device. Prints one JSON object.

jax_peers.py MODEL hmc|nuts|chees CHAINS [DATA.json]

MODEL is a built-in model, `logistic_million` or `neural_network` with the data of `large_data.py`, or `wells` with
posteriordb's wells_data. `chees` needs BlackJAX.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from numpyro import sample
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import initialize_model

Data = dict[str, Any]
Model = Callable[[Data], None]

LEAPFROG_STEPS = 16
TRANSITIONS = 50
MANY_ROWS = 10_000
FEW_TRANSITIONS = 4
NUTS_WARMUP = 200
NUTS_DRAWS = 50
CHEES_WARMUP = 400
CHEES_DRAWS = 200


def eight_schools(data: Data) -> None:
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    eta = sample("eta", dist.Normal().expand([data["J"]]))
    sample("y", dist.Normal(mu + tau * eta, data["sigma"]), obs=data["y"])


def logistic(data: Data) -> None:
    beta = sample("beta", dist.Normal(0, 2.5).expand([data["K"]]))
    sample("y", dist.Bernoulli(logits=data["X"] @ beta), obs=data["y"])


def hierarchical(data: Data) -> None:
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfNormal(2.5))
    beta, sigma = sample("beta", dist.Normal(0, 5)), sample("sigma", dist.HalfNormal(2.5))
    alpha = sample("alpha", dist.Normal(mu, tau).expand([data["J"]]))
    sample("y", dist.Normal(alpha[data["group"] - 1] + beta * data["x"], sigma), obs=data["y"])


def stochastic_volatility(data: Data) -> None:
    mu, sigma = sample("mu", dist.Normal(0, 5)), sample("sigma", dist.HalfNormal(1))
    phi = 2 * sample("persistence", dist.Beta(20, 1.5)) - 1
    shocks = sigma * sample("shock", dist.Normal().expand([data["T"]]))
    shocks = shocks.at[0].divide(jnp.sqrt(1 - phi**2))
    # On a GPU a parallel scan is far quicker than a sequential one.
    steps = (jnp.full_like(shocks, phi), shocks)
    _, h = jax.lax.associative_scan(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), steps)
    sample("y", dist.Normal(0, jnp.exp((mu + h) / 2)), obs=data["y"])


def logistic_million(data: Data) -> None:
    a, b = sample("a", dist.Normal(0, 1000)), sample("b", dist.Normal().expand([data["K"]]))
    sample("y", dist.Bernoulli(logits=a + data["X"] @ b), obs=data["y"])


def neural_network(data: Data) -> None:
    first = sample("A", dist.Normal().expand([data["K"], 50]))
    second = sample("B", dist.Normal(0, 0.2).expand([50, 50]))
    last = sample("c", dist.Normal(0, 0.2).expand([50]))
    sample("y", dist.Bernoulli(logits=jnp.tanh(jnp.tanh(data["X"] @ first) @ second) @ last), obs=data["y"])


def wells(data: Data) -> None:
    distance, arsenic, education = (data[name] - data[name].mean() for name in ("dist", "arsenic", "educ"))
    x = [distance / 100, arsenic, education / 4]
    design = jnp.stack([jnp.ones_like(arsenic), *x, x[0] * x[1], x[0] * x[2], x[1] * x[2]], axis=1)
    beta = sample("beta", dist.Normal(0, 1000).expand([7]))
    sample("y", dist.Bernoulli(logits=design @ beta), obs=data["switched"])


def flat_potential(model: Model, data: Data) -> tuple[Any, Callable[[Any], Any]]:
    """An initial point, and minus the log density as a function of one vector."""
    info = initialize_model(jax.random.key(0), model, model_args=(data,))
    start, unravel = ravel_pytree(info.param_info.z)
    return start, lambda q: info.potential_fn(unravel(q))


def chees(model: Model, data: Data, chains: int) -> dict[str, float]:
    """The least bulk ESS a second of BlackJAX's ChEES, after its warm-up and compilation."""
    import blackjax
    import optax
    from arviz_stats.base import array_stats

    start, potential = flat_potential(model, data)
    positions = 0.1 * jax.random.normal(jax.random.key(1), (chains, start.size))
    warmup = blackjax.chees_adaptation(lambda q: -potential(q), chains, mass_matrix_estimation="diagonal")
    (states, tuning), _ = warmup.run(jax.random.key(2), positions, 0.01, optax.adam(0.025), CHEES_WARMUP)
    step = jax.vmap(blackjax.dynamic_hmc(lambda q: -potential(q), **tuning).step)

    def transition(states: Any, key: Any) -> Any:
        states, _ = step(jax.random.split(key, chains), states)
        return states, states.position

    run = jax.jit(lambda: jax.lax.scan(transition, states, jax.random.split(jax.random.key(3), CHEES_DRAWS))[1])
    ess = array_stats.ess(jax.device_get(run()), chain_axis=1, draw_axis=0, method="bulk").min()
    return {"ess_per_second": float(ess) / timed(run)}


def plain_hmc(model: Model, data: Data, chains: int) -> dict[str, float]:
    """The most gradients a second that JAX gives: a fixed number of steps, vmapped, with nothing adapted or stored."""
    start, potential_of = flat_potential(model, data)
    energy = jax.vmap(jax.value_and_grad(potential_of))
    step_size = 1e-3

    def leapfrog(_: Any, state: Any) -> Any:
        q, p, _, slope = state
        p -= step_size / 2 * slope
        q += step_size * p
        potential, slope = energy(q)
        return q, p - step_size / 2 * slope, potential, slope

    def transition(state: Any, key: Any) -> Any:
        q, potential, slope = state
        momentum_key, accept_key = jax.random.split(key)
        p = jax.random.normal(momentum_key, q.shape)
        q1, p1, potential1, slope1 = jax.lax.fori_loop(0, LEAPFROG_STEPS, leapfrog, (q, p, potential, slope), unroll=4)
        gain = potential - potential1 + (p**2 - p1**2).sum(1) / 2
        moved = jnp.log(jax.random.uniform(accept_key, (chains,))) < gain
        rows = moved[:, None]
        return (jnp.where(rows, q1, q), jnp.where(moved, potential1, potential), jnp.where(rows, slope1, slope)), None

    run = jax.jit(lambda q, keys: jax.lax.scan(transition, (q, *energy(q)), keys)[0][0])
    transitions = TRANSITIONS if data.get("N", 0) < MANY_ROWS else FEW_TRANSITIONS
    arguments = jnp.tile(0.1 * start, (chains, 1)), jax.random.split(jax.random.key(1), transitions)
    seconds = min(timed(lambda: run(*arguments)) for _ in range(4))
    return {"gradients_per_second": chains * transitions * LEAPFROG_STEPS / seconds}


def vectorised_nuts(model: Model, data: Data, chains: int) -> dict[str, float]:
    """Seconds from the model to its draws, with compilation and without Python's or the device's start-up."""
    lengths = {"num_warmup": NUTS_WARMUP, "num_samples": NUTS_DRAWS, "num_chains": chains}
    sampler = MCMC(NUTS(model), chain_method="vectorized", progress_bar=False, **lengths)
    return {"seconds": timed(lambda: sampler.run(jax.random.key(0), data) or sampler.get_samples())}


def timed(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def main(name: str, method: str, chains: str, data_file: str = "") -> None:
    built_in = (eight_schools, logistic, hierarchical, stochastic_volatility)
    models = {model.__name__: model for model in (*built_in, logistic_million, neural_network, wells)}
    given = json.loads(Path(data_file or Path(__file__).parent.parent / "models" / f"{name}.json").read_text())
    data = {key: jnp.array(value) if isinstance(value, list) else value for key, value in given.items()}
    measure = {"hmc": plain_hmc, "nuts": vectorised_nuts, "chees": chees}[method]
    print(json.dumps({"device": jax.devices()[0].device_kind, **measure(models[name], data, int(chains))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
