"""Prints arviz_reference.json: ArviZ's diagnostics for the arrays that `synthetic.rs` makes."""

import json
import math

import numpy as np
from arviz_stats.base import array_stats

SHAPES = {
    "normal": lambda x, chain: x,
    "offset": lambda x, chain: 1.7e9 + 0.01 * x,
    "skewed": lambda x, chain: math.exp(3 * x),
    "heavy": lambda x, chain: x / (abs(math.sin(1000 * x)) + 1e-6),
    "counts": lambda x, chain: math.floor(abs(2 * x)),
    "binary": lambda x, chain: float(x > 1),
    "shifted": lambda x, chain: x + (chain < 2),
    "scaled": lambda x, chain: x * (3 if chain < 2 else 1),
    "modes": lambda x, chain: x + (1e6 if chain < 2 else 0),
}
# Chains, draws, chains in a superchain, autocorrelation.
RUNS = [(4, 1000, 2, 0.7), (4, 251, 2, -0.5), (8, 5, 2, 0.3), (4, 6000, 2, 0.998)]
RUNS += [(32, 60, 4, 0.5), (128, 101, 8, 0.5), (1024, 20, 16, 0.2)]


def series(chains, draws, correlation):
    """Autoregressive chains that repeat a fifth of their draws, as rejections do."""
    state = 1

    def uniform():
        nonlocal state
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        return (state >> 11) / 2**53

    values = np.empty((chains, draws))
    for draw in range(draws):
        for chain in range(chains):
            noise = 2 * (uniform() + uniform() + uniform() - 1.5)
            last, rejected = values[chain, draw - 1], uniform() < 0.2
            moved = correlation * last + math.sqrt(1 - correlation * correlation) * noise
            values[chain, draw] = noise if draw == 0 else last if rejected else moved
    return values


rows = []
for chains, draws, group, correlation in RUNS:
    base = series(chains, draws, correlation)
    for shape, apply in SHAPES.items():
        x = np.array([[apply(value, chain) for value in row] for chain, row in enumerate(base)], dtype=float)
        # With many chains, the MCSE is no less than the standard error of their means; an odd middle draw is left out.
        halves = np.hstack([x[:, : draws // 2], x[:, -(draws // 2) :]])
        floor = halves.mean(axis=1).std(ddof=1) / math.sqrt(chains) if chains >= 16 else 0
        mcse = max(array_stats.mcse(x, method="mean"), floor)
        figures = [
            *(x.mean(), x.std(ddof=1), mcse, *np.quantile(x, [0.05, 0.5, 0.95])),
            *(array_stats.ess(x, method="bulk"), array_stats.ess(x, method="tail", prob=(0.05, 0.95))),
            *(array_stats.rhat(x), array_stats.rhat_nested(x, np.arange(chains) // group)),
        ]
        rows.append(json.dumps([shape, chains, draws, group, correlation, [float(f) for f in figures]]))
print("[" + ",\n".join(rows) + "]")
