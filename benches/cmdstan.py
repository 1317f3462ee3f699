"""Time CmdStanPy and brms from source to draws, on a folder from `gpu-hmc cmdstan` and on a real CmdStan.

Each call runs in a fresh process and compiles its model afresh. Loading the package is off the clock, and all that it
then does is on it. Needs `pip install cmdstanpy`, and an Rscript that has brms and cmdstanr.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("GPU_HMC", str(ROOT / "target/release/gpu-hmc"))
REPEATS = 5

CMDSTANPY = """
import time, cmdstanpy
start = time.perf_counter()
model = cmdstanpy.CmdStanModel(stan_file="eight_schools.stan")
assert model.sample("eight_schools.json").draws().shape[:2] == (1000, 4)
print("\\n", time.perf_counter() - start)
"""
BRMS = """
library(brms)
seconds <- system.time(fit <- brm(count ~ zAge + (1 | patient), epilepsy, poisson(), backend = "cmdstanr"))
stopifnot(ndraws(fit) == 4000)
cat("\\n", seconds[["elapsed"]])
"""


def seconds(command: list[str], cmdstan: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        for name in ["eight_schools.stan", "eight_schools.json"]:
            shutil.copy(ROOT / "models" / name, scratch)
        environment = os.environ | {"CMDSTAN": str(cmdstan)}
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmdstan", type=Path, help="a real CmdStan, already built")
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    calls = {"CmdStanPy": [sys.executable, "-c", CMDSTANPY], "brms": [arguments.rscript, "-e", BRMS]}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([BINARY, "cmdstan", folder], check=True, capture_output=True)
        for name, command in calls.items():
            ours = statistics.median(seconds(command, Path(folder)) for _ in range(REPEATS))
            theirs = seconds(command, arguments.cmdstan.resolve())
            print(f"{name}: gpu-hmc {ours:.2f} s, CmdStan {theirs:.1f} s, ratio {theirs / ours:.1f}", flush=True)


if __name__ == "__main__":
    main()
