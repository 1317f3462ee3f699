"""Time and peak memory of a fixed amount of work for each chain, as chains, rows and parameters grow tenfold. Linux."""

import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("GPU_HMC", Path(__file__).parent.parent / "target/release/gpu-hmc")
PROGRAM = """
data { int N; int J; vector[N] x; array[N] int group; array[N] int y; }
parameters { real slope; vector[J] intercept; }
model { slope ~ std_normal(); intercept ~ std_normal(); y ~ bernoulli_logit(intercept[group] + slope * x); }
"""
WORK = "--device cpu --precision f32 --sampler hmc --adapt none --warmup 0 --draws 20 --steps 8 --step-size 0.001"
SIZES = [
    *((chains, 1000, 10) for chains in (320, 3200, 32_000)),
    *((32, rows, 10) for rows in (10_000, 100_000, 1_000_000)),
    *((32, 10 * groups, groups) for groups in (100, 1000, 10_000)),
]


def measure(*command: object) -> tuple[float, float, int]:
    """Seconds in all, seconds compiling, and peak kilobytes."""
    start = time.perf_counter()
    process = subprocess.run(["/usr/bin/time", "--format=%M", *map(str, command)], capture_output=True)
    seconds = time.perf_counter() - start
    return seconds, json.loads(process.stdout)["seconds"]["compile"], int(process.stderr.split()[-1])


def main() -> None:
    print("| Chains | Rows | Parameters | Seconds | Of which compiling | Peak MB |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        program, data = Path(scratch, "model.stan"), Path(scratch, "data.json")
        program.write_text(PROGRAM)
        for chains, rows, groups in SIZES:
            x = [round(random.gauss(0, 1), 6) for _ in range(rows)]
            group, y = random.choices(range(1, groups + 1), k=rows), random.choices([0, 1], k=rows)
            data.write_text(json.dumps({"N": rows, "J": groups, "x": x, "group": group, "y": y}))
            command = [BINARY, "--model", program, "--data", data, "--chains", chains, "--json", *WORK.split()]
            # In a virtual machine, memory that no process has used lately is several times slower to touch.
            seconds, compiling, kilobytes = min(measure(*command) for _ in range(3))
            print(f"| {chains} | {rows} | {groups + 1} | {seconds:.3f} | {compiling:.3f} | {kilobytes >> 10} |")


if __name__ == "__main__":
    main()
