"""Exceptions and warnings. Their messages are those of the command line."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._fit import Fit


class Error(Exception):
    """The base of this package's errors. One that has a place in the program or in a data file says where."""

    file: str | None = None
    line: int | None = None
    column: int | None = None


class ProgramError(Error):
    """The Stan program is missing or invalid, or uses something that cannot be run."""


class DataError(Error, ValueError):
    """The data, initial values or metric do not fit the program."""


class SettingsError(Error, ValueError):
    """An option is out of range, or two options conflict."""


class DeviceError(Error):
    """No such device exists, or it failed."""


class SamplingError(Error):
    """Sampling could not start or go on, as when the program rejects every initial point."""


class StoreError(Error):
    """A result cannot be read or written, or does not belong with the others."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a run. `fit` holds what had been drawn, or is None if the run was still warming up.

    From `sample_each`, `fits` holds the outcome of every data set.
    """

    def __init__(self, fit: Fit | None = None, fits: Sequence[Fit | Error] = ()) -> None:
        super().__init__()
        self.fit = fit
        self.fits = list(fits)


class ConvergenceWarning(UserWarning):
    """The draws cannot be trusted, or there is some reason to doubt them."""
