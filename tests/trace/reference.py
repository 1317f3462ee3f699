"""Writes Stan's answers into expressions.txt and programs/*.json, wherever they are still missing.

Needs numpy, stanli (Stan's own math library, without a compile step) and bridgestan. What stanli cannot run goes to
CmdStan 2.39 through cmdstanpy.
"""

import json
import math
import re
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import stanli

HERE = Path(__file__).parent


def point(size, which=0):
    return np.array([0.9 * math.sin((3 + which) * i + 1 + which) for i in range(size)])


def slope(gradient):
    return sum(g * math.cos(2 * i) for i, g in enumerate(gradient))


def rounded(x):
    return float(f"{x:.12g}")


def cmdstan(code):
    import cmdstanpy

    path = Path(tempfile.mkdtemp()) / "model.stan"
    path.write_text(code)
    return cmdstanpy.CmdStanModel(stan_file=path, cpp_options={"O": 0, "PRECOMPILED_HEADERS": "false"})


def run(model, data, *arguments):
    folder = Path(model.exe_file).parent
    (folder / "data.json").write_text(json.dumps(data))
    common = ["data", "file=data.json", "random", "seed=1", "output", "sig_figs=17", "diagnostic_file=free.csv"]
    subprocess.run([model.exe_file, *arguments, *common], cwd=folder, check=True, capture_output=True)


def last_row(model, file):
    lines = [
        line.split(",") for line in Path(model.exe_file).with_name(file).read_text().splitlines() if line[0] != "#"
    ]
    return dict(zip(lines[0], map(float, lines[-1]), strict=True))


def run_cmdstan(model, data, q):
    """The log density and gradient at q."""
    Path(model.exe_file).with_name("point.json").write_text(json.dumps({"params_r": list(q)}))
    run(model, data, "log_prob", "unconstrained_params=point.json")
    value, *gradient = last_row(model, "output.csv").values()
    return value, gradient


def expressions():
    frame, table = (HERE / "expressions.stan").read_text(), HERE / "expressions.txt"
    lines, refused, q = table.read_text().splitlines(), [], point(55)

    def record(at, value, gradient):
        lines[at] += f"  # {rounded(value)} {rounded(slope(gradient))}"

    for at, line in enumerate(lines):
        if line and "#" not in line:
            try:
                assert not re.search(r"dims\(p\)|\{s, t\}", line), "stanli 0.24 disagrees with CmdStan on it"
                record(at, *stanli.Model(stan_code=frame.replace("EXPRESSION", line), data={}).log_prob_grad(q))
            except Exception as error:
                print("CmdStan will run", line, "because", str(error)[:100])
                refused.append(at)
    table.write_text("\n".join(lines) + "\n")
    if refused:
        cases = "".join(f"if (which == {at}) target += total({lines[at]});\n" for at in refused)
        code = frame.replace("target += total(EXPRESSION);", cases)
        model = cmdstan(code.replace("transformed data {", "data { int which; } transformed data {"))
        for at in refused:
            record(at, *run_cmdstan(model, {"which": at}, q))
        table.write_text("\n".join(lines) + "\n")


def ask_stanli(code, data):
    with warnings.catch_warnings(record=True) as notes:
        stanli.Model(stan_code=code, data=data)
    assert not any("unavailable" in str(note.message) for note in notes), notes[0].message
    model, everything = stanli.bridgestan_model(stan_code=code, data=data), dict(include_tp=True, include_gq=True)
    size = model.param_unc_num()
    columns = zip(
        model.param_names(**everything),
        model.param_constrain(point(size), rng=model.new_rng(1), **everything),
        strict=True,
    )
    return [model.log_density_gradient(point(size, which)) for which in (0, 1)], point(size), columns


def ask_cmdstan(code, data):
    model = cmdstan(code)
    run(model, data, "sample", "num_warmup=0", "num_samples=1", "adapt", "engaged=0", "algorithm=hmc", "stepsize=1e-6")
    columns, free = (
        [x for x in last_row(model, file).items() if x[0][-2:] != "__"] for file in ("output.csv", "free.csv")
    )
    q = [value for _, value in free[: len(free) // 3]]
    return [run_cmdstan(model, data, point(len(q), which)) for which in (0, 1)], q, columns


def program(path):
    """Adds to a program's data file its gradients at two points, and its columns at one. `_rep` marks random ones."""
    store, code = path.with_suffix(".json"), path.read_text()
    data = json.loads(store.read_text()) if store.exists() else {}
    if "reference" in data:
        return
    try:
        assert path.stem != "cormack_jolly_seber", "stanli 0.24 disagrees with CmdStan on it"
        answers, q, columns = ask_stanli(code, data)
    except Exception as error:
        print("CmdStan will run", path.name, "because", str(error)[:100])
        answers, q, columns = ask_cmdstan(code, data)
    data["reference"] = {
        "log_density": [rounded(value) for value, _ in answers],
        "gradient": [[rounded(g) for g in gradient] for _, gradient in answers],
        "point": [rounded(x) for x in q],
        "columns": {name: None if re.match(r"\w*_rep\b", name) else rounded(x) for name, x in columns},
    }
    store.write_text("{\n" + ",\n".join(f' "{name}": {json.dumps(value)}' for name, value in data.items()) + "\n}\n")


if __name__ == "__main__":
    for path in sorted(HERE.glob("programs/*.stan")):
        program(path)
    expressions()
