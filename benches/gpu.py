"""On a machine with a hardware GPU: run the tests there, then time gpu-hmc beside JAX, NumPyro and its own CPU path.

Needs `pip install "jax[cuda13]" numpyro`, or the JAX that suits the card.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).parent
ROOT = BENCHES.parent
BUILT_IN = ["eight_schools", "logistic", "hierarchical", "stochastic_volatility"]
LARGE = sorted(folder.name for folder in (BENCHES / "large").iterdir())
CHAINS = 4096
LARGE_CHAINS = 256
FIXED_STEPS = ["--sampler", "hmc", "--steps", 16]
SMALL_STEPS = ["--step-size", 0.0001, "--precision", "f32"]
# The network's posterior has too many modes for an answer, so it makes a fixed number of gradients.
NETWORK = ["--chains", 32, "--warmup", 0, "--draws", 5, "--sampler", "hmc", "--adapt", "none", "--steps", 4]
ARGUMENTS = {"neural_network": [*NETWORK, *SMALL_STEPS, "--init", 0.2]}
FLAGGED = 3


def output_of(*command: object, patience: float | None = None) -> Any:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, timeout=patience, check=False)
    if done.returncode not in (0, FLAGGED):
        sys.exit(f"{command[0]} failed")
    return json.loads(done.stdout)


def data_of(model: str, options: argparse.Namespace) -> Path:
    folder = BENCHES / "large" / model
    made = Path(options.data) / f"{model}.json"
    if (folder / "data.json").exists():
        return folder / "data.json"
    if not made.exists():
        options.data.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, BENCHES / "large_data.py", model, made], check=True)
    return made


def files_of(model: str, options: argparse.Namespace) -> list[object]:
    if model in BUILT_IN:
        return ["--model", model]
    return ["--model", BENCHES / "large" / model / "model.stan", "--data", data_of(model, options)]


def rate_of(model: str, options: argparse.Namespace, *arguments: object) -> float:
    command = [options.binary, "bench", *files_of(model, options), "--device", "gpu", "--json", *arguments]
    run = output_of(*command)["runs"][0]
    if run["device"]["kind"] != "gpu":
        sys.exit(f"{run['device']['name']} is not a GPU")
    return float(run["gradients_per_second"])


def timed_run(model: str, options: argparse.Namespace, *arguments: object) -> tuple[float, Any]:
    """The seconds of a whole process, and its result; `None` if it ran out of patience."""
    command = [options.binary, *files_of(model, options), "--json", "--quiet", *ARGUMENTS.get(model, []), *arguments]
    start = time.perf_counter()
    try:
        result = output_of(*command, patience=options.patience)
    except subprocess.TimeoutExpired:
        result = None
    return time.perf_counter() - start, result


def peer(model: str, method: str, chains: int, options: argparse.Namespace) -> Any:
    data = [] if model in BUILT_IN else [data_of(model, options)]
    command = [sys.executable, BENCHES / "jax_peers.py", model, method, chains, *data]
    return output_of(*command, patience=options.patience)


def header(*cells: str) -> None:
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|", flush=True)


def gradients(options: argparse.Namespace) -> None:
    header("Model", "Chains", "gpu-hmc, gradients/s", "JAX HMC", "Ratio", "NUTS over HMC")
    for model in options.models or [*BUILT_IN, "logistic_million", "neural_network"]:
        chains, steps = (CHAINS, []) if model in BUILT_IN else (LARGE_CHAINS, SMALL_STEPS)
        ours = rate_of(model, options, "--chains", chains, *FIXED_STEPS, *steps)
        theirs = peer(model, "hmc", chains, options)["gradients_per_second"]
        nuts = "" if steps else f"{rate_of(model, options, '--chains', chains, '--sampler', 'nuts') / ours:.2f}"
        print(f"| `{model}` | {chains} | {ours:.2e} | {theirs:.2e} | {ours / theirs:.1f} | {nuts} |", flush=True)


def answers(options: argparse.Namespace) -> None:
    header("Model", "gpu-hmc, s", "NumPyro NUTS, s", "Ratio")
    for model in options.models or BUILT_IN:
        runs = [timed_run(model, options, "--chains", CHAINS, "--device", "gpu", "--seed", seed) for seed in (1, 2, 3)]
        if not all(result and result["converged"] for _, result in runs):
            print(f"| `{model}` | no answer | | |", flush=True)
            continue
        ours = statistics.median(seconds for seconds, _ in runs)
        try:
            theirs, bound = peer(model, "nuts", CHAINS, options)["seconds"], ""
        except subprocess.TimeoutExpired:
            theirs, bound = options.patience, "over "
        print(f"| `{model}` | {ours:.2f} | {bound}{theirs:.1f} | {bound}{theirs / ours:.0f} |", flush=True)


def large(options: argparse.Namespace) -> None:
    def cell(model: str, device: str) -> str:
        seconds, result = timed_run(model, options, "--device", device, "--seed", 1)
        if result is None:
            return f"over {seconds:.0f}"
        flag = "" if result["converged"] or model in ARGUMENTS else ", flagged"
        return f"{seconds:.1f} ({result['chains']} chains, ends on the {result['device']['kind'].upper()}{flag})"

    header("Model", "`--device cpu`, s", "`gpu`", "`auto`")
    for model in options.models or LARGE:
        print(f"| `{model}` | {' | '.join(cell(model, device) for device in ('cpu', 'gpu', 'auto'))} |", flush=True)


def main() -> None:
    tables = {table.__name__: table for table in (gradients, answers, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--table", choices=tables, help="print only this one")
    parser.add_argument("--binary", help="time this build of gpu-hmc, and neither build nor test")
    parser.add_argument("--data", type=Path, default=ROOT / "target/large", help="where large data are made and kept")
    parser.add_argument("--patience", type=float, default=120, help="the seconds that one run may take")
    options = parser.parse_args()
    if options.binary is None:
        subprocess.run(["cargo", "test", "--release", "--", "--include-ignored"], cwd=ROOT, check=True)
        options.binary = ROOT / "target/release/gpu-hmc"
    # A first run is what is timed, so NVIDIA's driver may not keep its shaders.
    os.environ["__GL_SHADER_DISK_CACHE"] = "0"
    subprocess.run([options.binary, "devices"], check=True)
    for name in [options.table] if options.table else tables:
        tables[name](options)


if __name__ == "__main__":
    main()
