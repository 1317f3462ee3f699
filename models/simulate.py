"""Writes the simulated data of the built-in models, beside this file. Needs NumPy."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

rng = np.random.default_rng(1)


def save(name: str, **variables: ArrayLike) -> None:
    lists = {key: np.asarray(value).round(2).tolist() for key, value in variables.items()}
    text = json.dumps(lists, separators=(",", ":"))
    Path(__file__).with_name(f"{name}.json").write_text(text + "\n")


X = np.column_stack([np.ones(1000), rng.normal(size=(1000, 24)).round(2)])
beta = rng.normal(0, 0.4, 25)
save("logistic", N=1000, K=25, X=X, y=rng.binomial(1, 1 / (1 + np.exp(-X @ beta))))

group, x = rng.integers(100, size=2000), rng.normal(size=2000).round(2)
alpha = rng.normal(1, 0.8, 100)
save("hierarchical", N=2000, J=100, group=group + 1, x=x, y=rng.normal(alpha[group] + 0.5 * x, 1))

h = [rng.normal(-1, 0.25 / np.sqrt(1 - 0.95**2))]
while len(h) < 500:
    h.append(rng.normal(-1 + 0.95 * (h[-1] + 1), 0.25))
save("stochastic_volatility", T=500, y=rng.normal(0, np.exp(np.array(h) / 2)))

save("mixture", N=100, y=rng.normal(np.where(rng.random(100) < 0.35, -1.5, 1.5), 0.8))
