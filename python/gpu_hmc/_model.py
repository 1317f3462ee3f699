"""Compiling a Stan program, and sampling it."""

from __future__ import annotations

import json
import operator
import os
import random
import sys
from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from . import _core
from ._data import Data, Floats, Path, prepare, unpack
from ._fit import Fit, judged
from ._progress import Listener, Progress
from .errors import DataError, Interrupted, SettingsError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Options(TypedDict, total=False):
    """The options of a run. They mean what the command line's do, and None stands for the default."""

    chains: int | None
    warmup: int | None
    draws: int | None
    thin: int | None
    target_ess: float | None
    max_seconds: float | None
    max_gradients: int | None
    sampler: Literal["auto", "hmc", "nuts", "rwmh", "rmhmc"] | None
    adapt: Literal["auto", "ensemble", "stan", "none"] | None
    search: Literal["auto", "temper", "off"] | None
    reparameterize: Literal["auto", "off"] | None
    bounds: Literal["transform", "bounce", "reject"] | None
    step_size: float | None
    steps: int | None
    target_accept: float | None
    max_depth: int | None
    metric: Path | ArrayLike | None
    init: float | Data | Sequence[Data] | None
    device: Literal["auto", "cpu", "gpu"] | int | None
    precision: Literal["auto", "f32", "f64"] | None
    threads: int | None
    memory: int | None
    seed: int | None
    evidence: bool | None
    output: Path | None
    force: bool | None
    progress: bool | Callable[[Progress], object] | None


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
        source = code if model is None else os.fspath(model)
        if source is None or (model is not None and code is not None):
            raise TypeError("give either a model's path or name, or its code")
        if code is None and "{" in source and not os.path.exists(source):
            raise TypeError("this looks like a program's text: pass it as code=")
        folders = [include_paths] if isinstance(include_paths, str | os.PathLike) else include_paths
        self._core = _core.Model(
            source,
            code is not None,
            None if data is None else prepare(data),
            [os.fspath(folder) for folder in folders],
            _whole("seed", seed, 2**64),
        )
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
        return self._sample(options)

    def log_density_gradient(self, q: ArrayLike) -> tuple[Any, Floats]:
        """The log density and its gradient, in float64, at one unconstrained point or an array of them.

        The last axis of `q` has the parameters in Stan's order, then any int parameters. The density includes the
        Jacobian, may differ from Stan's by a constant, and is -inf where the program rejects the point.
        """
        import numpy as np

        points = np.asarray(q, dtype=np.float64)
        size = self.dimension + self._core.discrete
        if points.shape[-1:] != (size,):
            raise DataError(f"a point has {size} unconstrained values in this model, but q has shape {points.shape}")
        batch = list(points.shape[:-1])
        density, gradient = self._core.evaluate(np.moveaxis(points, -1, 0).flatten(), int(np.prod(batch)))
        return unpack(batch, density)[()], np.moveaxis(unpack([self.dimension, *batch], gradient), 0, -1)

    def unconstrain(self, values: Data) -> Floats:
        """The unconstrained point with these values of the parameters. It is NaN for those that are left out."""
        import numpy as np

        return np.array(self._core.unconstrain(prepare(values)), dtype=np.float64)

    def _sample(self, options: Options) -> Fit:
        listener = Listener(options.get("progress"))
        try:
            fit, exception = self._core.sample(_request(options), listener)
        finally:
            listener.clear()
        if isinstance(exception, KeyboardInterrupt):
            raise Interrupted(fit and Fit(fit)) from None
        if exception is not None:
            raise exception
        assert fit is not None
        return judged(fit, stacklevel=3)

    def __repr__(self) -> str:
        return f"<gpu_hmc.Model {self._core.name!r}, dimension {self.dimension}>"

    def __getstate__(self) -> str:
        return self._core.to_json()

    def __setstate__(self, state: str) -> None:
        self._core = _core.Model.from_json(state)


def sample(
    model: Path | None = None,
    data: Data | None = None,
    *,
    code: str | None = None,
    include_paths: Sequence[Path] = (),
    **options: Unpack[Options],
) -> Fit:
    """Compiles a `Model` and samples it. With the same seed and options, the command line gives the same draws."""
    seed = options.get("seed")
    options["seed"] = seed = random.SystemRandom().getrandbits(32) if seed is None else seed
    return Model(model, data, code=code, include_paths=include_paths, seed=seed)._sample(options)


def _whole(name: str, value: Any, limit: int) -> int:
    if not hasattr(value, "__index__") or not 0 <= value < limit:
        raise SettingsError(f"{name} must be a whole number from 0 to {limit - 1}, not {value!r}")
    return operator.index(value)


def _request(options: Options) -> dict[str, object]:
    """The options, in the form that the extension module reads."""
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        raise TypeError(f"unknown option {unknown[0]!r}; the options are {', '.join(Options.__annotations__)}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given.pop("progress", None)
    if given.get("precision") == "auto":
        del given["precision"]
    if "memory" in given:
        given["memory"] = _whole("memory", given["memory"], 2**40) << 20

    starts = given.pop("init", [])
    if isinstance(starts, Real):
        given["init"], starts = {"radius": starts}, []
    metric = given.pop("metric", "auto")
    is_name = isinstance(metric, str) and not os.path.isfile(metric)
    is_file = isinstance(metric, str | os.PathLike)
    return {
        "device": str(given.pop("device", "auto")),
        "metric_name": metric if is_name else None,
        "metric": None if is_name else prepare(metric if is_file else {"inv_metric": metric}),
        "starts": [prepare(start) for start in (starts if isinstance(starts, list | tuple) else [starts])],
        "output": given.pop("output", None),
        "force": bool(given.pop("force", False)),
        "threads": _whole("threads", given.pop("threads", 0), 4096),
        "settings": {name: json.dumps(value, default=_plain) for name, value in given.items()},
    }


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own; anything else as text, to be refused."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)
