"""Compiling a program and running one method, in one call. With one seed, the command gives the same result."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

from . import _core
from ._data import Data, Path, prepare
from ._fit import Fit, Optimum
from ._model import perform, source
from ._options import (
    CommonOptions,
    Earlier,
    LaplaceOptions,
    OptimizeOptions,
    Options,
    PathfinderOptions,
    VariationalOptions,
    checked,
    request,
)
from ._progress import Listener
from .errors import ConvergenceWarning, Error, Interrupted

# The data sets that a warning describes.
_LISTED = 10


def _call(
    method: str,
    program: dict[str, object],
    data: Data | None,
    options: Mapping[str, Any],
    earlier: Earlier | None = None,
) -> Fit:
    run = partial(_core.call, program, None if data is None else prepare(data))
    return perform(method, run, options, earlier, stacklevel=4)


def sample(
    model: Path | None = None,
    data: Data | None = None,
    *,
    code: str | None = None,
    include_paths: Sequence[Path] = (),
    **options: Unpack[Options],
) -> Fit:
    """Compiles a program and samples it, as `Model.sample` does."""
    return _call("sample", source(model, code, include_paths), data, options)


def generate(
    model: Path | None = None,
    data: Data | None = None,
    *,
    fit: Earlier,
    code: str | None = None,
    include_paths: Sequence[Path] = (),
    **options: Unpack[CommonOptions],
) -> Fit:
    """The generated quantities of a program at each draw of an earlier `fit`, as `Model.generate` gives them."""
    return _call("generate", source(model, code, include_paths), data, options, fit)


def optimize(
    model: Path | None = None,
    data: Data | None = None,
    *,
    code: str | None = None,
    include_paths: Sequence[Path] = (),
    **options: Unpack[OptimizeOptions],
) -> Optimum:
    """Compiles a program and finds its mode, as `Model.optimize` does."""
    return Optimum(_call("optimize", source(model, code, include_paths), data, options))


def laplace(
    model: Path | None = None,
    data: Data | None = None,
    *,
    code: str | None = None,
    include_paths: Sequence[Path] = (),
    **options: Unpack[LaplaceOptions],
) -> Fit:
    """Compiles a program and approximates it at its mode, as `Model.laplace` does."""
    return _call("laplace", source(model, code, include_paths), data, options)


def pathfinder(
    model: Path | None = None,
    data: Data | None = None,
    *,
    code: str | None = None,
    include_paths: Sequence[Path] = (),
    **options: Unpack[PathfinderOptions],
) -> Fit:
    """Compiles a program and runs Pathfinder, as `Model.pathfinder` does."""
    return _call("pathfinder", source(model, code, include_paths), data, options)


def variational(
    model: Path | None = None,
    data: Data | None = None,
    *,
    code: str | None = None,
    include_paths: Sequence[Path] = (),
    **options: Unpack[VariationalOptions],
) -> Fit:
    """Compiles a program and runs ADVI, as `Model.variational` does."""
    return _call("variational", source(model, code, include_paths), data, options)


def sample_each(
    model: Path | None = None,
    data: Iterable[Data] = (),
    *,
    code: str | None = None,
    include_paths: Sequence[Path] = (),
    **options: Unpack[Options],
) -> list[Fit | Error]:
    """Samples one program with each of many data sets, using every core, and gives each its own verdict.

    Data set `i` gets the seed plus `i`. One that fails has its error in the place of its fit, and the others go on.
    `max_seconds` is for them all, and `output` is a folder for them all.
    """
    if isinstance(data, str) or hasattr(data, "items"):
        raise TypeError("sample_each takes a list of data sets")
    given = checked("sample", options)
    listener = Listener(given.pop("progress", None))
    datasets = [prepare(each) for each in data]
    try:
        outcomes, exception = _core.sample_each(
            source(model, code, include_paths), datasets, request("sample", given), listener
        )
    finally:
        listener.clear()
    fits = [error if fit is None else Fit(fit) for fit, error in outcomes]
    if isinstance(exception, KeyboardInterrupt):
        raise Interrupted(fits=fits) from None
    if exception is not None:
        raise exception
    faults = [
        f"\n- data set {index}: {fit if isinstance(fit, Error) else fit.problems[0].message}"
        for index, fit in enumerate(fits)
        if isinstance(fit, Error) or not fit.converged
    ]
    if faults:
        opening = f"{len(faults)} of {len(fits)} data sets have no fit that can be trusted:"
        warnings.warn(opening + "".join(faults[:_LISTED]), ConvergenceWarning, stacklevel=2)
    return fits
