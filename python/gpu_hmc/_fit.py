"""The result of a run."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._data import Coords, Dims, Path, labels, names, unpack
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
            raise self._missing(name)
        return unpack(*found, "int64" if self._core.is_integer(name) else "float64")

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        """The names of the parameters, transformed parameters and generated quantities."""
        return self._core.variables

    @property
    def method(self) -> str:
        """What made the draws: "sample", "fixed_param", "generate", "laplace", "pathfinder" and so on."""
        return self._core.method

    @property
    def pareto_k(self) -> float | None:
        """For an approximation, the shape of its importance ratios' tail. Over 0.7, it cannot be trusted."""
        return self._core.pareto_k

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

    def summary(self, variables: str | Iterable[str] | None = None, *more: str) -> pd.DataFrame:
        """One row for each scalar: mean, sd, mcse, q5, q50, q95, ess_bulk, ess_tail, rhat and rhat_nested.

        The rows are those of the variables or elements that are named, in that order; by default all.
        """
        import pandas as pd

        document = self.to_dict()
        rows = document.get("summary") or {name: {"value": value} for name, value in document.get("values", {}).items()}
        if variables is not None:
            rows = {row: rows[row] for name in (*names(variables), *more) for row in self._rows(rows, name)}
        return pd.DataFrame.from_dict(rows, orient="index", dtype=float)

    def _rows(self, rows: Iterable[str], name: str) -> list[str]:
        found = [row for row in rows if row == name or row.startswith((f"{name}[", f"{name}:"))]
        if not found:
            raise self._missing(name)
        return found

    def _missing(self, name: str) -> KeyError:
        return KeyError(f"there is no variable {name!r}; the fit has {', '.join(self)}")

    def to_arviz(self, *, coords: Coords | None = None, dims: Dims | None = None) -> xr.DataTree:
        """The groups and names that `arviz.from_zarr` reads from a stored run.

        `dims` names the dimensions of variables, and `coords` labels their positions. They add to those of the run.
        """
        try:
            import xarray as xr
        except ImportError as error:
            raise ImportError("to_arviz needs ArviZ: pip install 'gpu-hmc[arviz]'") from error

        own = json.loads(self._core.labels)
        positions = own["coords"] | {name: list(given) for name, given in (coords or {}).items()}
        merged = labels(positions, own["dims"] | dict(dims or {}))
        arrays = self._core.groups({field: json.dumps(value) for field, value in merged.items()})
        groups: dict[str, xr.Dataset] = {}
        thinned_groups = set()
        for group, name, dimensions, kind, is_thinned, array in arrays:
            groups.setdefault(group, xr.Dataset())[name] = dimensions, unpack(*array, kind)
            if is_thinned:
                thinned_groups.add(group)
        for group, dataset in groups.items():
            dataset.coords.update({name: positions.get(name, range(size)) for name, size in dataset.sizes.items()})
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


class Optimum:
    """The highest mode that was found, with the verdict on it. Printing it gives the command line's table."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    def __getitem__(self, name: str) -> Any:
        """The value of a variable, or of one element such as "theta[2]"."""
        return self.fit[name][0, -1]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fit)

    def keys(self) -> list[str]:
        """The names of the parameters, transformed parameters and generated quantities."""
        return self.fit.keys()

    @property
    def lp(self) -> float:
        """The log density, without the constants that `~` drops."""
        return float(self.to_dict()["lp"])

    @property
    def values(self) -> dict[str, float | None]:
        """The value of each scalar, under a name such as "theta[2]"."""
        return dict(self.to_dict()["values"])

    @property
    def other_optima(self) -> list[dict[str, Any]]:
        """Each has its `lp`, the number of `starts` that led to it, and the values that it is `near`."""
        return list(self.to_dict()["other_optima"])

    @property
    def converged(self) -> bool:
        """Whether this is an optimum: no problem is fatal."""
        return self.fit.converged

    @property
    def problems(self) -> list[Problem]:
        """What casts doubt on it."""
        return self.fit.problems

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.fit.to_dict()

    def __repr__(self) -> str:
        return repr(self.fit)


def judged(core: _core.Fit, stacklevel: int) -> Fit:
    """Wraps a new fit, and warns of its problems."""
    fit = Fit(core)
    if fit.problems:
        subject = "values" if fit.method == "optimize" else "draws"
        verdict = f"Check these before you use the {subject}" if fit.converged else f"These {subject} cannot be trusted"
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
