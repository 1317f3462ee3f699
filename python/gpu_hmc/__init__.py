"""Sample Stan programs with thousands of HMC chains, on any GPU or on the CPU's vector units."""

import os as _os

from ._calls import generate, laplace, optimize, pathfinder, sample, sample_each, variational
from ._core import VERSION as __version__
from ._fit import Estimate, Fit, Optimum, Problem, Thinned, combine, read
from ._model import Model
from ._options import Options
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

# A wheel for Windows carries DX12's compiler of shaders.
_DXC = _os.path.join(_os.path.dirname(__file__), "dxcompiler.dll")
if _os.path.isfile(_DXC):
    _os.environ.setdefault("GPU_HMC_DXC", _DXC)

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "DeviceError",
    "Error",
    "Estimate",
    "Fit",
    "Interrupted",
    "Model",
    "Optimum",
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
    "generate",
    "laplace",
    "optimize",
    "pathfinder",
    "read",
    "sample",
    "sample_each",
    "variational",
]
