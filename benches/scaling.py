"""Time and peak memory of a fixed amount of work for each chain, as chains, rows and parameters grow tenfold. Linux."""

import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("GPU_HMC", Path(__file__).parent.parent / "target/release/gpu-hmc")
DATA = "data { int N; int J; vector[N] x; array[N] int group; array[N] int y; }"
GROUPED = "parameters { real b; vector[J] a; } model { b ~ std_normal(); a ~ std_normal();"
PROGRAMS = {
    "vectorised": GROUPED + "y ~ bernoulli_logit(a[group] + b * x); }",
    "loop": GROUPED + "for (n in 1:N) y[n] ~ bernoulli_logit(x[n] > 0 ? a[group[n]] + b * x[n] : a[group[n]]); }",
    "network": """
        parameters { row_vector[20] a; matrix[20, 20] B; vector[20] c; }
        model {
          a ~ std_normal(); to_vector(B) ~ std_normal(); c ~ std_normal();
          y ~ bernoulli_logit(tanh(tanh(to_matrix(x) * to_matrix(a)) * B) * c);
        }""",
}
WORK = (
    "--device cpu --precision f32 --sampler hmc --adapt none --search off --warmup 0 --draws 20 --steps 8"
    " --step-size 0.001"
)
SIZES = [
    *(("vectorised", chains, 1000, 10) for chains in (320, 3200, 32_000)),
    *((name, 32, rows, 10) for name in ("vectorised", "loop") for rows in (10_000, 100_000, 1_000_000)),
    *(("vectorised", 32, 10 * groups, groups) for groups in (100, 1000, 10_000)),
    *(("network", 32, rows, 1) for rows in (10_000, 100_000)),
]


def measure(*command: object) -> tuple[float, float, int]:
    """Seconds in all, seconds compiling, and peak kilobytes."""
    start = time.perf_counter()
    process = subprocess.run(["/usr/bin/time", "--format=%M", *map(str, command)], capture_output=True)
    seconds = time.perf_counter() - start
    return seconds, json.loads(process.stdout)["seconds"]["compile"], int(process.stderr.split()[-1])


def main() -> None:
    print("| Program | Chains | Rows | Groups | Seconds | Of which compiling | Peak MB |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        program, data = Path(scratch, "model.stan"), Path(scratch, "data.json")
        for name, chains, rows, groups in SIZES:
            program.write_text(DATA + PROGRAMS[name])
            x = [round(random.gauss(0, 1), 6) for _ in range(rows)]
            group, y = random.choices(range(1, groups + 1), k=rows), random.choices([0, 1], k=rows)
            data.write_text(json.dumps({"N": rows, "J": groups, "x": x, "group": group, "y": y}))
            command = [BINARY, "--model", program, "--data", data, "--chains", chains, "--json", *WORK.split()]
            # In a virtual machine, memory that no process has used lately is several times slower to touch.
            seconds, compiling, kilobytes = min(measure(*command) for _ in range(3))
            print(f"| {name} | {chains} | {rows} | {groups} | {seconds:.3f} | {compiling:.3f} | {kilobytes >> 10} |")


if __name__ == "__main__":
    main()
