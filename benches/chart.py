"""Draws the output of `posteriordb.py answer`, read from standard input, as the picture named: chart.py FILE.png"""

import json
import sys

import matplotlib.pyplot as plt


def main(picture: str) -> None:
    rows = sorted((row for row in map(json.loads, sys.stdin) if row.get("ratio")), key=lambda row: row["peer_seconds"])
    names = [row["posterior"] for row in rows]
    ours, theirs = ([row[key] for row in rows] for key in ("seconds", "peer_seconds"))
    figure, axes = plt.subplots(figsize=(9, 1.2 + 0.17 * len(rows)), layout="constrained")
    axes.hlines(names, ours, theirs, color="0.8", zorder=1)
    axes.scatter(ours, names, s=18, label="gpu-hmc")
    axes.scatter(theirs, names, s=18, label="fastest peer", marker="s")
    axes.set(xscale="log", xlabel="seconds from source to answer", ylim=(-1, len(rows)))
    axes.tick_params(axis="y", labelsize=7)
    axes.grid(axis="x", color="0.93")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
