"""Turns Python's values into the few forms that the extension module reads.

Nothing is refused here. A value is judged when the program asks for it, so unused ones may hold anything.

NumPy is imported where it is used, here and in the other modules, because the command line does not need it.
"""

from __future__ import annotations

import math
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

from .errors import DataError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

Floats: TypeAlias = "NDArray[np.float64]"
Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = "Mapping[str, Any] | pd.DataFrame | Path"
# Numbers with their shape, a tuple by its positions, an irregular list, or the description of something else.
Value: TypeAlias = "tuple[tuple[int, ...], Floats] | dict[str, Value] | list[Value] | str"
Prepared: TypeAlias = "dict[str, Value] | str"
Coords: TypeAlias = Mapping[str, Iterable[Any]]
Dims: TypeAlias = Mapping[str, str | Sequence[str]]


def prepare(data: Data) -> Prepared:
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if not hasattr(data, "items"):
        raise DataError(f"expected a dict of variables or the path of a file, not {reprlib.repr(data)}")
    return {str(name): _value(value) for name, value in data.items()}


def _value(given: Any) -> Value:
    import numpy as np

    if isinstance(given, tuple):
        return {str(position): _value(item) for position, item in enumerate(given, 1)}
    if isinstance(given, Mapping):
        return {str(key): _value(item) for key, item in given.items()}
    # NumPy would drop a mask, and would take a list of tuples for a matrix.
    if np.ma.is_masked(given):
        return _list(given) if given.ndim else "a masked value"
    if _holds_tuples(given):
        return _list(given)
    try:
        array = np.asarray(float(given) if isinstance(given, Real | Decimal) else given)
    except (ValueError, OverflowError):
        return _list(given) if isinstance(given, list) else reprlib.repr(given)
    if array.dtype.kind in "biuf":
        return array.shape, np.require(array, np.float64, ["C", "A"]).reshape(-1)
    if array.ndim and (array.dtype == object or isinstance(given, list)):
        return _list(given if isinstance(given, list) else array)
    return f"an array of {array.dtype}" if array.ndim else reprlib.repr(given)


def _holds_tuples(given: Any) -> bool:
    return isinstance(given, list) and bool(given) and (isinstance(given[0], tuple) or _holds_tuples(given[0]))


def _list(given: Any) -> Value:
    import numpy as np

    items = [_value(item) for item in given]
    numbers = [item for item in items if isinstance(item, tuple)]
    if len(numbers) < len(items) or len({shape for shape, _ in numbers}) > 1:
        return items
    if not numbers:
        return (0,), np.empty(0)
    return (len(numbers), *numbers[0][0]), np.concatenate([flat for _, flat in numbers])


def unpack(shape: list[int], memory: bytearray, kind: str = "float64") -> NDArray[Any]:
    """An array from the extension module. Ints stay floats if some are NaN, as after a rejected draw."""
    import numpy as np

    array = np.frombuffer(memory, np.float64).reshape(shape)
    return array if kind == "float64" or not np.isfinite(array).all() else array.astype(kind)


def names(given: str | Iterable[str]) -> list[str]:
    """One name, or several."""
    return [given] if isinstance(given, str) else list(given)


def labels(coords: Coords | None, dims: Dims | None) -> dict[str, Any]:
    """ArviZ's coords and dims, as JSON holds them. Labels that are not all finite numbers become text."""

    def plain(given: Iterable[Any]) -> list[Any]:
        items = list(given)
        if all(isinstance(item, Real) and not isinstance(item, bool) and math.isfinite(item) for item in items):
            return [int(item) if item % 1 == 0 else float(item) for item in items]
        return [str(item) for item in items]

    return {
        "coords": {name: plain(given) for name, given in (coords or {}).items()},
        "dims": {name: names(given) for name, given in (dims or {}).items()},
    }
