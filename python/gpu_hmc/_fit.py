"""The result of a run."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._data import Path, unpack
from .errors import ConvergenceWarning

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from numpy.typing import NDArray


class Problem(NamedTuple):
    """A reason to doubt the draws. `kind` is a stable name, such as "divergences"."""

    kind: str
    fatal: bool
    message: str


class Estimate(NamedTuple):
    """A figure with its Monte Carlo standard error."""

    estimate: float
    mcse: float


class Thinned(NamedTuple):
    """The derived variables of which a fit had room for only some draws, and which chains and draws those are."""

    variables: list[str]
    chains: list[int]
    draws: list[int]


class Fit:
    """Draws from a posterior, with the verdict on them. Printing it gives the command line's table."""

    def __init__(self, core: _core.Fit) -> None:
        self._core = core

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A copy of the draws of a variable, or of one element such as "theta[2]", with shape (chain, draw, ...)."""
        found = self._core.get(name)
        if found is None:
            raise KeyError(f"there is no variable {name!r}; the fit has {', '.join(self)}")
        return unpack(*found, "int64" if self._core.is_integer(name) else "float64")

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        """The names of the parameters, transformed parameters and generated quantities."""
        return self._core.variables

    @property
    def converged(self) -> bool:
        """Whether the draws can be trusted: no problem is fatal."""
        return self._core.converged

    @property
    def problems(self) -> list[Problem]:
        """What casts doubt on the draws."""
        return [Problem(*problem) for problem in self._core.problems]

    @property
    def thinned(self) -> Thinned | None:
        """What was thinned to fit in `memory`, if anything was. Parameters never are, to make room for the rest."""
        found = self._core.thinned
        return None if found is None else Thinned(*found)

    @property
    def log_evidence(self) -> Estimate | None:
        """The log marginal likelihood, if `evidence=True` asked for it and the draws can be trusted."""
        found = self._core.log_evidence
        return None if found is None else Estimate(*found)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: the verdict, the seed, the device, counts, times and the summary."""
        document: dict[str, Any] = json.loads(self._core.json())
        return document

    def summary(self) -> pd.DataFrame:
        """One row for each scalar: mean, sd, mcse, q5, q50, q95, ess_bulk, ess_tail, rhat and rhat_nested."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.to_dict()["summary"], orient="index", dtype=float)

    def to_arviz(self) -> xr.DataTree:
        """The groups and names that `arviz.from_zarr` reads from a stored run."""
        try:
            import xarray as xr
        except ImportError as error:
            raise ImportError("to_arviz needs ArviZ: pip install 'gpu-hmc[arviz]'") from error

        groups: dict[str, xr.Dataset] = {}
        thinned_groups = set()
        for group, name, dimensions, kind, is_thinned, array in self._core.groups():
            groups.setdefault(group, xr.Dataset())[name] = dimensions, unpack(*array, kind)
            if is_thinned:
                thinned_groups.add(group)
        for group, dataset in groups.items():
            dataset.coords.update({name: range(size) for name, size in dataset.sizes.items()})
            if group in thinned_groups and (thinned := self.thinned):
                dataset.coords.update({"chain": thinned.chains, "draw": thinned.draws})
            dataset.attrs.update(inference_library="gpu-hmc", inference_library_version=_core.VERSION)
        for group in groups.keys() & {"posterior", "sample_stats"}:
            dataset = groups[group]
            dataset.coords["superchain"] = "chain", self._core.superchains or dataset["chain"].values
        return xr.DataTree.from_dict(groups)

    def report(self, path: Path) -> None:
        """Writes a self-contained HTML report. It replaces an earlier report, and refuses to replace any other file."""
        self._core.report(os.fspath(path))

    def __repr__(self) -> str:
        return self._core.table()

    def __getstate__(self) -> bytes:
        return self._core.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._core = _core.Fit.from_bytes(state)


def judged(core: _core.Fit, stacklevel: int) -> Fit:
    """Wraps a new fit, and warns of its problems."""
    fit = Fit(core)
    if fit.problems:
        verdict = "Check these before you use the draws" if fit.converged else "These draws cannot be trusted"
        messages = "".join(f"\n- {problem.message}" for problem in fit.problems)
        warnings.warn(f"{verdict}:{messages}", ConvergenceWarning, stacklevel=stacklevel + 1)
    return fit


def combine(fits: Iterable[Fit]) -> Fit:
    """Pools runs of one model and data set that had different seeds, and gives one verdict on all their chains.

    Each chain keeps as many of its last draws as the shortest run has.
    """
    return judged(_core.Fit.combine([fit._core for fit in fits]), stacklevel=2)


def read(path: Path, *more: Path) -> Fit:
    """Reads a stored run: a Zarr folder, or Stan CSV files, which may be CmdStan's own. Several are pooled."""
    return judged(_core.Fit.read([os.fspath(each) for each in (path, *more)]), stacklevel=2)
