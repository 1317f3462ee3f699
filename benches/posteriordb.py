"""Time gpu-hmc on the CPU beside stanli and nutpie, over a checkout of stan-dev/posteriordb. Prints a JSON line each.

  compile    seconds to compile, beyond reading the data
  gradients  gradients a second on one core, ours in f32 with the integrator, and stanli's
  answer     seconds from source to answer, ours and the fastest peer's
  ess        bulk ESS a core-second after warm-up, ours and the best peer's
  phases     where the time of a default run goes

Needs `pip install stanli nutpie bridgestan arviz`. The variable PATIENCE gives the seconds that any one run may take.
"""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import tempfile
import time
import timeit
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bridgestan  # noqa: F401  (nutpie would import it on the clock)
import numpy as np
import nutpie
import stanli
from arviz_stats.base import array_stats
from nutpie.compile_stan import CompiledStanModel

BINARY = os.environ.get("GPU_HMC", Path(__file__).parent.parent / "target/release/gpu-hmc")
CORES = len(os.sched_getaffinity(0))
# A peer that ends with less has not answered yet, and is charged for the rest.
USABLE_ESS = 400
PATIENCE = float(os.environ.get("PATIENCE", "60"))

Figures = dict[str, Any]


@dataclass
class Posterior:
    name: str
    program: Path
    data: Path

    def ours(self, *arguments: object) -> Any:
        command = [BINARY, *arguments, "--model", self.program, "--data", self.data, "--device", "cpu", "--json"]
        return json.loads(subprocess.run(list(map(str, command)), capture_output=True, timeout=PATIENCE + 180).stdout)

    def parameters(self) -> set[str]:
        """The variables that ESS is judged on: all but the generated quantities."""
        return set(re.findall(r"\w+", re.split(r"generated\s+quantities\s*{", self.program.read_text())[0]))


@dataclass
class PeerRun:
    name: str
    seconds: float
    sampling_seconds: float
    ess: float
    bulk_ess: float

    def time_to_answer(self) -> float:
        return self.seconds * max(1, USABLE_ESS / self.ess)


def posteriors(root: Path, pattern: str, scratch: Path) -> Iterator[Posterior]:
    database = root / "posterior_database"
    for path in sorted((database / "posteriors").glob("*.json")):
        entry = json.loads(path.read_text())
        data_name = entry["data_name"] + ".json"
        archive = database / "data/data" / f"{data_name}.zip"
        if re.search(pattern, path.stem) and archive.exists():
            with zipfile.ZipFile(archive) as files:
                member = next(name for name in files.namelist() if Path(name).name == data_name)
                (scratch / data_name).write_bytes(files.read(member))
            yield Posterior(path.stem, database / "models/stan" / f"{entry['model_name']}.stan", scratch / data_name)


def peer_run(name: str, seconds: float, sampling_share: float, columns: list[Any]) -> PeerRun:
    moving = [column for column in columns if column.std() > 1e-9 * abs(column.mean())]
    bulk = min(array_stats.ess(column, method="bulk") for column in moving)
    tail = min(array_stats.ess(column, method="tail", prob=(0.05, 0.95)) for column in moving)
    return PeerRun(name, seconds, seconds * sampling_share, float(min(bulk, tail)), float(bulk))


def run_stanli(posterior: Posterior, time_warmup: bool) -> PeerRun:
    start = time.perf_counter()
    model = stanli.Model(stan_file=str(posterior.program), data=str(posterior.data), fast_math=True)
    fit = model.sample(seed=1, parallel_chains=CORES, refresh=0)
    seconds = time.perf_counter() - start
    if time_warmup:
        model.sample(seed=1, parallel_chains=CORES, refresh=0, samples=1)
    sampling_share = max(0.05, 2 - (time.perf_counter() - start) / seconds)
    judged = posterior.parameters()
    columns = [fit.draws(name) for name in fit.names if re.split(r"\W", name)[0] in judged]
    return peer_run("stanli", seconds, sampling_share, columns)


def run_nutpie(posterior: Posterior, adaptation: str) -> PeerRun:
    """nutpie on stanli's gradients, which spares it half a minute of compiling C++."""
    start = time.perf_counter()
    bridge = stanli.bridgestan_model(stan_file=str(posterior.program), data=str(posterior.data))
    library = nutpie._lib.StanLibrary(bridge.lib_path)
    density = nutpie._lib.StanModel(library, {}, {}, {}, 1, bridge.data, None)
    model = CompiledStanModel(model=density, library=library, code="", data=None, dims={}, _coords={})
    job = nutpie.sample(model, adaptation=adaptation, chains=4, cores=CORES, seed=1, blocking=False, progress_bar=False)
    job._sampler.wait(None)
    seconds = time.perf_counter() - start
    trace = job._extract(job._sampler.take_results())
    steps = [float(trace[group]["n_steps"].sum()) for group in ("sample_stats", "warmup_sample_stats")]
    judged = posterior.parameters()
    arrays = [draws.values for name, draws in trace["posterior"].items() if name in judged]
    columns = [column for array in arrays for column in np.moveaxis(array.reshape(*array.shape[:2], -1), 2, 0)]
    return peer_run(f"nutpie {adaptation}", seconds, steps[0] / sum(steps), columns)


def within(seconds: float, work: Callable[..., PeerRun], *arguments: object) -> PeerRun | None:
    """Runs a peer in a child process, and gives up on one that is slow or fails."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(work, arguments).get(seconds)
        except (multiprocessing.TimeoutError, RuntimeError, ValueError):
            return None


def peer_runs(posterior: Posterior, time_warmup: bool) -> list[PeerRun]:
    runs: list[PeerRun] = []
    peers: list[tuple[Any, ...]] = [(run_nutpie, "diag"), (run_nutpie, "low_rank"), (run_stanli, time_warmup)]
    for work, *options in peers:
        limit = min(((8 if time_warmup else 1.5) * run.time_to_answer() + 2 for run in runs), default=PATIENCE)
        runs.extend(filter(None, [within(min(limit, PATIENCE), work, posterior, *options)]))
    return runs


def answer(posterior: Posterior) -> Figures:
    best = min(peer_runs(posterior, False), key=PeerRun.time_to_answer, default=None)
    target = round(max(best.ess, USABLE_ESS)) if best else USABLE_ESS
    runs: list[tuple[bool, float]] = []
    while len(runs) < 3 and sum(seconds for _, seconds in runs) < PATIENCE / 2:
        start = time.perf_counter()
        fit = posterior.ours("--target-ess", target, "--seed", len(runs) + 1, "--max-seconds", PATIENCE)
        runs.append((not fit["converged"], time.perf_counter() - start))
    flagged, ours = sorted(runs)[len(runs) // 2]
    figures: Figures = {"ess": target, "seconds": ours, "converged": not flagged}
    if best:
        figures |= {"peer": best.name, "peer_ess": round(best.ess), "peer_seconds": best.time_to_answer()}
    return figures | ({"ratio": best.time_to_answer() / ours} if best and not flagged else {})


def ess(posterior: Posterior) -> Figures:
    theirs, peer = max((run.bulk_ess / run.sampling_seconds, run.name) for run in peer_runs(posterior, True))
    ours = posterior.ours("bench", "--chains", 32 * CORES, "--sampler", "auto")["runs"][0]["ess_per_second"]
    return {"peer": peer, "peer_rate": theirs / CORES, "rate": ours / CORES, "ratio": ours / theirs}


def stanli_seconds(**source: str) -> float:
    model = stanli.Model(**source)
    point = np.full(model.n_unconstrained, 0.1)
    calls = max(1, int(0.02 / timeit.timeit(lambda: model.log_prob_grad(point), number=2)))
    return min(timeit.repeat(lambda: model.log_prob_grad(point), number=calls)) / calls


def gradients(posterior: Posterior) -> Figures:
    # The call from Python is not charged to stanli.
    overhead = stanli_seconds(stan_code="parameters { real x; } model { target += x; }")
    theirs = 1 / max(1e-7, stanli_seconds(stan_file=str(posterior.program), data=str(posterior.data)) - overhead)
    settings = ["--chains", 16, "--threads", 1, "--precision", "f32", "--steps", 16, "--step-size", 1e-5]
    ours = posterior.ours("bench", *settings, "--seconds", 0.1)["runs"][0]["gradients_per_second"]
    return {"peer_rate": theirs, "rate": ours, "ratio": ours / theirs}


def compile_time(posterior: Posterior) -> Figures:
    return {"seconds": posterior.ours("check")["compile_seconds"]}


def phases(posterior: Posterior) -> Figures:
    fit = posterior.ours("--seed", 1, "--max-seconds", PATIENCE)
    return {"converged": fit["converged"], "sampler": fit["sampler"], "precision": fit["precision"], **fit["seconds"]}


def main() -> None:
    measures = {"compile": compile_time, "gradients": gradients, "answer": answer, "ess": ess, "phases": phases}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("posteriordb", type=Path)
    parser.add_argument("--only", default="", help="a regular expression that names must contain")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for posterior in posteriors(options.posteriordb, options.only, Path(scratch)):
            try:
                figures = measures[options.measure](posterior)
            except (RuntimeError, ValueError, subprocess.TimeoutExpired) as error:
                figures = {"failed": str(error)[:200]}
            print(json.dumps({"posterior": posterior.name, **figures}), flush=True)


if __name__ == "__main__":
    main()
