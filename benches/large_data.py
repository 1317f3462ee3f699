"""Simulates the data of one of the models in `large/`: large_data.py MODEL FILE"""

import json
import math
import random
import sys
from pathlib import Path
from typing import Any

Data = dict[str, Any]


def normal(mean: float = 0, sd: float = 1) -> float:
    return round(random.gauss(mean, sd), 3)


def coin(logit: float) -> int:
    return int(random.random() < 1 / (1 + math.exp(-logit)))


def design(rows: int) -> list[list[float]]:
    return [[normal() for _ in range(20)] for _ in range(rows)]


def change_point() -> Data:
    return {"N": 10_000, "y": [normal(0.3 * (n > 6000)) for n in range(10_000)]}


def gaussian_process() -> Data:
    x = [round(random.uniform(0, 30), 3) for _ in range(1000)]
    return {"N": len(x), "x": x, "y": [normal(math.sin(t), 0.3) for t in x]}


def item_response_log_lik() -> Data:
    items = [(math.exp(normal(0, 0.3)), normal()) for _ in range(30)]
    abilities = (normal() for _ in range(2000))
    return {"J": 2000, "K": 30, "y": [[coin(a * (ability - b)) for a, b in items] for ability in abilities]}


def logistic_million() -> Data:
    x = design(1_000_000)
    return {"N": len(x), "K": 20, "X": x, "y": [coin(0.5 * row[0] - 0.3 * row[1]) for row in x]}


def many_parameters() -> Data:
    return {"N": 100_000, "y": [normal(0, 1.4) for _ in range(100_000)]}


def multivariate_rows() -> Data:
    commons = (normal() for _ in range(10_000))
    return {"N": 10_000, "K": 20, "y": [[normal(common) for _ in range(20)] for common in commons]}


def neural_network() -> Data:
    x = design(30_000)
    return {"N": len(x), "K": 20, "X": x, "y": [coin(row[0] * row[1]) for row in x]}


def survey() -> Data:
    sizes, sds = [50, 4, 6, 5, 24, 200], [0.3, 0.5, 0.2, 0.3, 0.1, 0.15]
    factor = [f + 1 for f, size in enumerate(sizes) for _ in range(size)]
    effect = [normal(0, sds[f - 1]) for f in factor]
    people = [math.exp(normal()) for _ in range(50)]
    wealth = [normal() for _ in range(50)]
    x, level, y = [], [], []
    for _ in range(25_000):
        state = random.choices(range(50), people)[0]
        group = random.choices(range(4), [35, 6, 6, 3])[0]
        age = random.randrange(6)
        own = [state, group, age, random.randrange(5), 6 * group + age, 4 * state + group]
        level.append([sum(sizes[:f]) + own[f] + 1 for f in range(6)])
        x.append([coin(0) - 0.5, wealth[state]])
        y.append(coin(-0.2 + 0.3 * x[-1][0] + 0.25 * x[-1][1] + sum(effect[i - 1] for i in level[-1])))
    return {"N": len(y), "K": 2, "F": 6, "L": len(factor), "X": x, "factor": factor, "level": level, "y": y}


if __name__ == "__main__":
    random.seed(1)
    Path(sys.argv[2]).write_text(json.dumps(globals()[sys.argv[1]]()))
