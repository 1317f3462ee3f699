"""On a machine with a hardware GPU: run the tests there, then time gpu-hmc beside JAX and NumPyro on that GPU.

Needs `pip install "jax[cuda13]" numpyro`, or the JAX that suits the card.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
MODELS = ["eight_schools", "logistic", "hierarchical", "stochastic_volatility"]


def output_of(*command: object) -> Any:
    return json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--chains", type=int, default=4096)
    parser.add_argument("--binary", help="time this build of gpu-hmc, and neither build nor test")
    options = parser.parse_args()
    if options.binary is None:
        subprocess.run(["cargo", "test", "--release", "--", "--include-ignored"], cwd=ROOT, check=True)
    binary = options.binary or ROOT / "target/release/gpu-hmc"

    print("| Model | gpu-hmc, gradients/s | JAX HMC, gradients/s | Ratio | gpu-hmc, s | NumPyro NUTS, s | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for model in options.models:
        ours = ["--model", model, "--chains", options.chains, "--device", "gpu", "--json"]
        rate = output_of(binary, "bench", *ours, "--steps", 16)["runs"][0]["gradients_per_second"]
        times = []
        for seed in (1, 2, 3):
            start = time.perf_counter()
            device = output_of(binary, *ours, "--seed", seed)["device"]
            times.append(time.perf_counter() - start)
        if device["kind"] != "gpu":
            sys.exit(f"{device['name']} is not a hardware GPU")
        peer = [sys.executable, ROOT / "benches/jax_peers.py", model]
        hmc, nuts = (output_of(*peer, method, options.chains) for method in ("hmc", "nuts"))
        their_rate, seconds = hmc["gradients_per_second"], statistics.median(times)
        print(
            f"| `{model}` | {rate:.2e} | {their_rate:.2e} | {rate / their_rate:.1f} "
            f"| {seconds:.2f} | {nuts['seconds']:.1f} | {nuts['seconds'] / seconds:.0f} |",
            flush=True,
        )
    print(f"\ngpu-hmc ran on {device['name']}, and JAX on {hmc['device']}, with {options.chains} chains.")


if __name__ == "__main__":
    main()
