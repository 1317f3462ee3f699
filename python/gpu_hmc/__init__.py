"""Sample Stan programs with thousands of HMC chains, on any GPU or on the CPU's vector units."""

from ._core import VERSION as __version__
from ._fit import Estimate, Fit, Problem, Thinned, combine, read
from ._model import Model, Options, sample
from ._progress import Progress
from .errors import (
    ConvergenceWarning,
    DataError,
    DeviceError,
    Error,
    Interrupted,
    ProgramError,
    SamplingError,
    SettingsError,
    StoreError,
)

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "DeviceError",
    "Error",
    "Estimate",
    "Fit",
    "Interrupted",
    "Model",
    "Options",
    "Problem",
    "ProgramError",
    "Progress",
    "SamplingError",
    "SettingsError",
    "StoreError",
    "Thinned",
    "__version__",
    "combine",
    "read",
    "sample",
]
