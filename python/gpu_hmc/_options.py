"""The options of each method, and the form in which the extension module reads them."""

from __future__ import annotations

import inspect
import json
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from ._data import Coords, Data, Dims, Path, labels, names, prepare
from ._fit import Fit, Optimum
from ._progress import Progress
from .errors import SettingsError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Values: TypeAlias = "Data | Fit | Optimum"
Init: TypeAlias = "float | Values | Sequence[Values] | Callable[[], Data] | Callable[[int], Data]"
Earlier: TypeAlias = "Fit | Optimum | Path | Sequence[Path]"


class CommonOptions(TypedDict, total=False):
    """The options of every method. They mean what the command line's do, and None stands for the default."""

    seed: int | None
    max_seconds: float | None
    device: Literal["auto", "cpu", "gpu"] | int | None
    threads: int | None
    memory: int | None
    variables: str | Iterable[str] | None
    coords: Coords | None
    dims: Dims | None
    output: Path | None
    format: Literal["zarr", "stan-csv"] | None
    force: bool | None
    progress: bool | Callable[[Progress], object] | None
    show_progress: bool | None


class _Started(CommonOptions, total=False):
    init: Init | None
    inits: Init | None


class Options(_Started, total=False):
    """The options of sampling. The last few are Stan's names for some of the others."""

    chains: int | None
    warmup: int | None
    draws: int | None
    thin: int | None
    target_ess: float | None
    target_rhat: float | None
    max_gradients: int | None
    sampler: Literal["auto", "hmc", "nuts", "rwmh", "rmhmc", "fixed_param"] | None
    adapt: Literal["auto", "ensemble", "stan", "none"] | None
    search: Literal["auto", "temper", "off"] | None
    reparameterize: Literal["auto", "off"] | None
    bounds: Literal["transform", "bounce", "reject"] | None
    step_size: float | None
    steps: int | None
    target_accept: float | None
    max_depth: int | None
    metric: Path | ArrayLike | None
    precision: Literal["auto", "f32", "f64"] | None
    evidence: bool | None
    resume: bool | None
    adapt_delta: float | None
    max_treedepth: int | None
    iter_warmup: int | None
    num_warmup: int | None
    iter_sampling: int | None
    num_samples: int | None
    fixed_param: bool | None


class _Climbing(_Started, total=False):
    iterations: int | None
    iter: int | None


class _Tolerances(_Climbing, total=False):
    history_size: int | None
    tol_obj: float | None
    tol_rel_obj: float | None
    tol_grad: float | None
    tol_rel_grad: float | None
    tol_param: float | None


class OptimizeOptions(_Tolerances, total=False):
    """The options of `optimize`."""

    jacobian: bool | None
    starts: int | None


class LaplaceOptions(OptimizeOptions, total=False):
    """The options of `laplace`. A `mode` is used as it is."""

    draws: int | None
    mode: Values | None


class PathfinderOptions(_Tolerances, total=False):
    """The options of `pathfinder`."""

    draws: int | None
    paths: int | None
    path_draws: int | None
    elbo_draws: int | None
    resample: bool | None
    num_paths: int | None
    num_single_draws: int | None
    num_elbo_draws: int | None
    max_lbfgs_iters: int | None
    psis_resample: bool | None


class VariationalOptions(_Climbing, total=False):
    """The options of `variational`."""

    algorithm: Literal["meanfield", "fullrank"] | None
    draws: int | None
    grad_samples: int | None
    output_samples: int | None


_OPTIONS: dict[str, type] = {
    "sample": Options,
    "generate": CommonOptions,
    "optimize": OptimizeOptions,
    "laplace": LaplaceOptions,
    "pathfinder": PathfinderOptions,
    "variational": VariationalOptions,
}
_STAN_NAMES = {
    "adapt_delta": "target_accept",
    "fixed_param": "sampler",
    "inits": "init",
    "iter": "iterations",
    "iter_sampling": "draws",
    "iter_warmup": "warmup",
    "max_lbfgs_iters": "iterations",
    "max_treedepth": "max_depth",
    "num_elbo_draws": "elbo_draws",
    "num_paths": "paths",
    "num_samples": "draws",
    "num_single_draws": "path_draws",
    "num_warmup": "warmup",
    "output_samples": "draws",
    "psis_resample": "resample",
    "show_progress": "progress",
}
# What every method takes from a sampler's settings.
_SHARED = ("seed", "max_seconds", "memory", "variables", "labels", "init")
# How often a function is called for initial values, unless the options say: the fewest chains that a run chooses.
_STARTS = 16


def whole(name: str, value: Any, limit: int) -> int:
    if not hasattr(value, "__index__") or not 0 <= value < limit:
        raise SettingsError(f"{name} must be a whole number from 0 to {limit - 1}, not {value!r}")
    return operator.index(value)


def checked(method: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, under our own names."""
    known = _OPTIONS[method].__annotations__
    if unknown := sorted(options.keys() - known.keys()):
        listed = ", ".join(name for name in known if name not in _STAN_NAMES)
        raise TypeError(f"unknown option {unknown[0]!r}; the options are {listed}")
    given = {name: value for name, value in options.items() if value is not None}
    if given.pop("fixed_param", False):
        given["fixed_param"] = "fixed_param"
    # Stan counts iterations before thinning, and we count the draws that are kept.
    for name in given.keys() & {"iter_sampling", "num_samples"}:
        given[name] = -(-whole(name, given[name], 2**50) // max(whole("thin", given.get("thin", 1), 2**30), 1))
    for name in sorted(given.keys() & _STAN_NAMES.keys()):
        if _STAN_NAMES[name] in given:
            raise TypeError(f"{name} is another name for {_STAN_NAMES[name]}: give only one of them")
        given[_STAN_NAMES[name]] = given.pop(name)
    return given


def request(method: str, given: dict[str, Any], earlier: Earlier | None = None) -> dict[str, object]:
    """Options that have been checked, but for `progress`, in the form that the extension module reads."""
    if "memory" in given:
        given["memory"] = whole("memory", given["memory"], 2**40) << 20
    if "variables" in given:
        given["variables"] = names(given["variables"])
    if given.keys() & {"coords", "dims"}:
        given["labels"] = labels(given.pop("coords", None), given.pop("dims", None))
    if given.get("precision") == "auto":
        given["precision"] = None

    starts = given.pop("init", [])
    if isinstance(starts, Real):
        given["init"], starts = {"radius": starts}, []
    elif callable(starts):
        starts = _called(starts, given.get("chains") or given.get("starts") or _STARTS)
    metric = given.pop("metric", None)
    is_name = metric is None or (isinstance(metric, str) and not os.path.isfile(metric))
    is_file = isinstance(metric, str | os.PathLike)
    device = given.pop("device", None)
    apart = {
        "method": method,
        "device": None if device is None else str(device),
        "metric_name": metric if is_name else None,
        "metric": None if is_name else prepare(metric if is_file else {"inv_metric": metric}),
        "starts": _each(starts),
        "earlier": _each(given.pop("mode", []) if earlier is None else earlier),
        "output": given.pop("output", None),
        "format": given.pop("format", None),
        "force": bool(given.pop("force", False)),
        "resume": bool(given.pop("resume", False)),
        "threads": whole("threads", given.pop("threads", 0), 4096),
    }
    fields = {name: json.dumps(value, default=_plain) for name, value in given.items()}
    own = {name: fields.pop(name) for name in given if method != "sample" and name not in _SHARED}
    return {**apart, "settings": fields, "own": own}


def _called(function: Callable[..., Data], count: int) -> list[Data]:
    """The values for so many chains. A function that takes an argument is given the chain's number, from 0."""
    try:
        inspect.signature(function).bind(0)
    except (TypeError, ValueError):
        return [function() for _ in range(count)]
    return [function(chain) for chain in range(count)]


def _each(given: Any) -> list[object]:
    def values(one: Any) -> object:
        one = one.fit if isinstance(one, Optimum) else one
        return one._core if isinstance(one, Fit) else prepare(one)

    return [values(one) for one in (given if isinstance(given, list | tuple) else [given])]


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own; anything else as text, to be refused."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)
