"""Check and time optimize, laplace, pathfinder, variational and generate beside CmdStan. Prints a JSON line each.

  agree  on twenty posteriors of posteriordb: the density of our optimum less that of CmdStan's, and the greatest
         difference between the generated quantities of the same draws, in standard errors
  time   seconds from files to a Stan CSV file: CmdStan's compiled executable, our command, and our Python call

Needs CmdStan (the variable CMDSTAN), a checkout of stan-dev/posteriordb, and `gpu_hmc` installed.
CmdStan's executables are kept in FOLDER, and their compilation is never timed. Ours always is.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
BINARY = os.environ.get("GPU_HMC", HERE.parent / "target/release/gpu-hmc")
# Each has generated quantities.
PROGRAMS = """GLM_Binomial_model GLM_Poisson_model M0_model Mb_model Mt_model Rate_4_model Rate_5_model Survey_model
diamonds dogs_hierarchical hmm_example lotka_volterra hmm_drive_0 hmm_drive_1 losscurve_sislob 2pl_latent_reg_irt
GLMM1_model lsat_model accel_splines surgical_model"""
SMALL = ["Rate_5_model", "GLM_Poisson_model", "dogs_hierarchical", "hmm_example"]
# A time is the least of this many runs, or of as many as fit in these seconds.
REPEATS = 5
PATIENCE = 1.0

Figures = dict[str, Any]


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


@dataclass
class Case:
    program: Path
    data: Path
    executable: Path
    scratch: Path

    def ours(self, method: str, *arguments: object) -> str:
        files = ["--model", self.program, "--data", self.data]
        return run(BINARY, method, *files, "--seed", 1, "--device", "cpu", "--force", *arguments)

    def theirs(self, *arguments: object, digits: int = 8) -> Path:
        output = self.scratch / "theirs.csv"
        output.unlink(missing_ok=True)
        common = ["data", f"file={self.data}", "random", "seed=2", "output", f"file={output}", f"sig_figs={digits}"]
        run(self.executable, *arguments, *common)
        return output

    def draws(self) -> Path:
        """One file of 1000 draws of the parameters, for both to predict from."""
        parameters = json.loads(run(Path(os.environ["CMDSTAN"], "bin/stanc"), "--info", self.program))["parameters"]
        self.ours("pathfinder", "--variables", *parameters, "--output", self.scratch / "fit.csv")
        table = read(self.scratch / "fit.csv").drop(columns=["lp_approx__", "path__"])
        path = self.scratch / "draws.csv"
        path.write_text("# method = sample\n# num_samples = 1000\n" + table.to_csv(index=False))
        return path


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, comment="#")


def compiled(program: Path, folder: Path) -> Path:
    executable = (folder / program.stem).resolve()
    if not executable.exists():
        shutil.copy(program, folder)
        subprocess.run(["make", "-s", "-C", os.environ["CMDSTAN"], executable], check=True, capture_output=True)
    return executable


def posteriors(root: Path, names: list[str], folder: Path, scratch: Path) -> Iterator[Case]:
    database = root / "posterior_database"
    for name in names:
        entry = json.loads(next((database / "posteriors").glob(f"*-{name}.json")).read_text())
        data = scratch / f"{entry['data_name']}.json"
        with zipfile.ZipFile(database / f"data/data/{data.name}.zip") as files:
            data.write_bytes(files.read(next(member for member in files.namelist() if Path(member).name == data.name)))
        program = database / f"models/stan/{name}.stan"
        yield Case(program, data, compiled(program, folder), scratch)


def large(folder: Path, scratch: Path) -> Iterator[Case]:
    generator = np.random.default_rng(1)

    def coins(logits: Any) -> Any:
        return (generator.logistic(size=logits.shape) < logits).astype(int).tolist()

    rows = generator.normal(size=(50_000, 20)).round(3)
    ability, difficulty = generator.normal(size=(1000, 1)), generator.normal(size=30)
    data = {
        "logistic": {"N": len(rows), "K": 20, "X": rows.tolist(), "y": coins(0.5 * rows[:, 0] - 0.3 * rows[:, 1])},
        "items": {"J": 1000, "K": 30, "y": coins(generator.lognormal(0, 0.3, 30) * (ability - difficulty))},
    }
    for name, values in data.items():
        program = HERE / f"methods/{name}.stan"
        (scratch / f"{name}.json").write_text(json.dumps(values))
        yield Case(program, scratch / f"{name}.json", compiled(program, folder), scratch)


def agree(case: Case) -> Iterator[Figures]:
    found = json.loads(case.ours("optimize", "--json"))
    reached = read(case.theirs("optimize", digits=17))
    draws = case.draws()
    case.ours("generate", "--fit", draws, "--output", case.scratch / "ours.csv")
    ours = read(case.scratch / "ours_1.csv")
    theirs = read(case.theirs("generate_quantities", f"fitted_params={draws}", digits=17))
    assert list(ours.columns) == list(theirs.columns)
    assert len(ours) == len(theirs) == 1000
    # Draws are paired, so a quantity without random numbers must be equal, and any other is as often above as below.
    is_close = np.isclose(ours, theirs, rtol=1e-5, atol=1e-8, equal_nan=True)
    scores = []
    centre = pd.concat([ours, theirs]).median()
    for first, second in [(ours, theirs), ((ours - centre).abs(), (theirs - centre).abs())]:
        signs = np.where(is_close, 0, np.sign(first - second))
        scores.append(np.abs(signs.sum(0)) / np.sqrt(np.maximum(np.abs(signs).sum(0), 1)))
    yield {
        "lp_gain": found["lp"] - float(reached["lp__"].iloc[-1]),
        "problems": [problem["kind"] for problem in found["problems"] if problem["fatal"]],
        "equal_columns": int(is_close.all(0).sum()),
        "random_columns": int((~is_close.all(0)).sum()),
        "greatest_score": round(float(np.max(scores)), 2),
    }


def seconds(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < PATIENCE:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return round(min(times), 4)


def race(case: Case) -> Iterator[Figures]:
    import gpu_hmc

    warnings.simplefilter("ignore", gpu_hmc.ConvergenceWarning)
    draws = case.draws()
    output = case.scratch / "timed.csv"

    def compare(method: str, theirs: list[str], ours: list[object], *given: object) -> Figures:
        def python() -> None:
            getattr(gpu_hmc.Model(case.program, case.data), method)(*given, seed=1, output=output, force=True)

        figures = {
            "method": method,
            "cmdstan": seconds(lambda: case.theirs(*theirs)),
            "command": seconds(lambda: case.ours(method, *ours, "--output", output)),
            "python": seconds(python),
        }
        # A run that failed would look fast.
        assert len(read(case.scratch / "theirs.csv")) > 0
        assert len(gpu_hmc.read(output).keys()) > 0
        return figures

    yield compare("optimize", ["optimize"], [])
    # CmdStan's Laplace starts from a mode, so its time is that of both.
    mode = case.scratch / "mode.csv"
    finding = seconds(lambda: shutil.copy(case.theirs("optimize", "jacobian=1"), mode))
    figures = compare("laplace", ["laplace", f"mode={mode}"], [])
    yield {**figures, "cmdstan": round(figures["cmdstan"] + finding, 4)}
    yield compare("pathfinder", ["pathfinder"], [])
    yield compare("variational", ["variational"], [])
    yield compare("generate", ["generate_quantities", f"fitted_params={draws}"], ["--fit", draws], draws)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["agree", "time"])
    parser.add_argument("posteriordb", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a part of the programs' names")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        names = PROGRAMS.split() if arguments.job == "agree" else SMALL
        cases = list(posteriors(arguments.posteriordb, names, arguments.folder, Path(scratch)))
        cases += large(arguments.folder, Path(scratch)) if arguments.job == "time" else []
        for case in cases:
            if arguments.only in case.program.stem:
                for figures in agree(case) if arguments.job == "agree" else race(case):
                    print(json.dumps({"program": case.program.stem, **figures}), flush=True)


if __name__ == "__main__":
    main()
