"""Compiling a Stan program, and running any method on it."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from . import _core
from ._data import Data, Floats, Path, prepare, unpack
from ._fit import Fit, Optimum, judged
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
    whole,
)
from ._progress import Listener
from .errors import DataError, Interrupted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Model:
    """A Stan program compiled with its data.

    `model` is the path of a program or the name of a built-in one; or give the program's text as `code`.
    `data` is a dict of numbers, lists, arrays and tuples, or the path of a JSON or R dump file.
    `seed` matters only to a program that draws random numbers in `transformed data`.
    """

    def __init__(
        self,
        model: Path | None = None,
        data: Data | None = None,
        *,
        code: str | None = None,
        include_paths: Sequence[Path] = (),
        seed: int = 0,
    ) -> None:
        prepared = None if data is None else prepare(data)
        self._core = _core.Model(source(model, code, include_paths), prepared, whole("seed", seed, 2**64))
        print(self._core.printed, end="", file=sys.stderr)

    @property
    def dimension(self) -> int:
        """The number of unconstrained continuous parameters."""
        return self._core.dimension

    @property
    def columns(self) -> list[str]:
        """The name of each scalar that a fit will hold."""
        return self._core.columns

    def sample(self, **options: Unpack[Options]) -> Fit:
        """Samples the posterior, by default until the draws can be trusted. Warns if they cannot be."""
        return perform("sample", partial(self._core.run, None), options)

    def generate(self, fit: Earlier, data: Data | None = None, **options: Unpack[CommonOptions]) -> Fit:
        """The generated quantities at each draw of an earlier fit, or of stored ones, with any new `data`."""
        return perform("generate", partial(self._core.run, None if data is None else prepare(data)), options, fit)

    def optimize(self, **options: Unpack[OptimizeOptions]) -> Optimum:
        """The highest mode that many starts lead to; without the Jacobian by default, as in Stan."""
        return Optimum(perform("optimize", partial(self._core.run, None), options))

    def laplace(self, **options: Unpack[LaplaceOptions]) -> Fit:
        """Draws from a normal approximation at the mode. Warns if they cannot be trusted."""
        return perform("laplace", partial(self._core.run, None), options)

    def pathfinder(self, **options: Unpack[PathfinderOptions]) -> Fit:
        """Draws by multi-path Pathfinder. Warns if they cannot be trusted."""
        return perform("pathfinder", partial(self._core.run, None), options)

    def variational(self, **options: Unpack[VariationalOptions]) -> Fit:
        """Draws from a variational approximation, by ADVI. Warns if they cannot be trusted."""
        return perform("variational", partial(self._core.run, None), options)

    def log_density_gradient(self, q: ArrayLike) -> tuple[Any, Floats]:
        """The log density and its gradient, in float64, at one unconstrained point or an array of them.

        The last axis of `q` has the parameters in Stan's order, then any int parameters. The density includes the
        Jacobian, may differ from Stan's by a constant, and is -inf where the program rejects the point.
        """
        import numpy as np

        batch, points = self._points(q)
        density, gradient = self._core.evaluate(points, math.prod(batch))
        return unpack(batch, density)[()], np.moveaxis(unpack([self.dimension, *batch], gradient), 0, -1)

    def constrain(self, q: ArrayLike, *, generated: bool = False, seed: int = 0) -> dict[str, Any]:
        """The parameters and transformed parameters at one unconstrained point or an array of them, by name.

        With `generated`, the generated quantities too, whose random numbers come from `seed`.
        """
        import numpy as np

        batch, points = self._points(q)
        if 0 in batch:
            raise DataError("q holds no points")
        found = self._core.constrain(points, math.prod(batch), whole("seed", seed, 2**64) if generated else None)
        values = {}
        for name, shape, is_integer, memory in found:
            array = unpack([*shape, math.prod(batch)], memory, "int64" if is_integer else "float64")
            values[name] = np.moveaxis(array, -1, 0).reshape([*batch, *shape])[()]
        return values

    def _points(self, q: ArrayLike) -> tuple[list[int], Floats]:
        """The shape of an array of points, and their values, one coordinate after another."""
        import numpy as np

        points = np.asarray(q, dtype=np.float64)
        size = self.dimension + self._core.discrete
        if points.shape[-1:] != (size,):
            raise DataError(f"a point has {size} unconstrained values in this model, but q has shape {points.shape}")
        return list(points.shape[:-1]), np.moveaxis(points, -1, 0).flatten()

    def unconstrain(self, values: Data) -> Floats:
        """The unconstrained point with these values of the parameters. It is NaN for those that are left out."""
        import numpy as np

        return np.array(self._core.unconstrain(prepare(values)), dtype=np.float64)

    def __repr__(self) -> str:
        return f"<gpu_hmc.Model {self._core.name!r}, dimension {self.dimension}>"

    def __getstate__(self) -> str:
        return self._core.to_json()

    def __setstate__(self, state: str) -> None:
        self._core = _core.Model.from_json(state)


def source(model: Path | None, code: str | None, include_paths: Sequence[Path]) -> dict[str, object]:
    """A program, in the form that the extension module reads."""
    text = code if model is None else os.fspath(model)
    if text is None or (model is not None and code is not None):
        raise TypeError("give either a model's path or name, or its code")
    if code is None and "{" in text and not os.path.exists(text):
        raise TypeError("this looks like a program's text: pass it as code=")
    folders = [include_paths] if isinstance(include_paths, str | os.PathLike) else include_paths
    return {"source": text, "is_code": code is not None, "include_paths": [os.fspath(folder) for folder in folders]}


def perform(
    method: str,
    run: Callable[[dict[str, object], Listener], tuple[_core.Fit | None, BaseException | None]],
    options: Mapping[str, Any],
    earlier: Earlier | None = None,
    stacklevel: int = 3,
) -> Fit:
    """Runs a method while showing its progress, and warns of its problems."""
    given = checked(method, options)
    listener = Listener(given.pop("progress", None))
    try:
        fit, exception = run(request(method, given, earlier), listener)
    finally:
        listener.clear()
    if isinstance(exception, KeyboardInterrupt):
        raise Interrupted(fit and Fit(fit)) from None
    if exception is not None:
        raise exception
    assert fit is not None
    return judged(fit, stacklevel)
