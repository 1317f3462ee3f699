"""News of a run in progress."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

# A run that ends sooner shows nothing.
_DELAY = 0.2


class Progress(NamedTuple):
    """How far a run has got. `iterations` and `planned` count for each chain in this phase; the plan may grow."""

    phase: Literal["warmup", "sampling", "fitting"]
    chains: int
    iterations: int
    planned: int | None
    gradients: int
    ess: float | None

    def __str__(self) -> str:
        planned = f"/{self.planned}" if self.planned else ""
        ess = "" if self.ess is None else f", least ESS {self.ess:.0f}"
        chains = f", {self.chains} chains" if self.chains > 1 else ""
        return f"{self.phase} {self.iterations}{planned}{chains}{ess}"


class Listener:
    """Passes a run's progress to a callback, or shows it on one line of standard error."""

    def __init__(self, progress: bool | Callable[[Progress], object] | None) -> None:
        if progress is None:
            progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._choice = progress
        self._start = time.monotonic()
        self._width = 0

    def progress(self, *fields: Any) -> None:
        seconds = time.monotonic() - self._start
        if callable(self._choice):
            self._choice(Progress(*fields))
        elif self._choice and seconds > _DELAY:
            self._show(f"{Progress(*fields)}, {seconds:.0f} s")

    def note(self, message: str) -> None:
        if self._choice is True:
            self.clear()
            print(f"note: {message}", file=sys.stderr)

    def relay(self, printed: str) -> None:
        print(printed, end="", file=sys.stderr)

    def clear(self) -> None:
        if self._width:
            self._show("")

    def _show(self, line: str) -> None:
        print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        self._width = len(line)
