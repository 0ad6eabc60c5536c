"""Learn how much of each category each user should see, and fill lists for the most clicks."""

import os
from importlib import import_module

__version__ = "0.1.0"
FIRST_PROCESS = os.getpid()
"""A process with another id was forked from this one."""

# Imported on first use, so that `upliftrec --help` never waits for NumPy, Numba or Polars.
_HOMES = {
    "Backend": "backends.protocol",
    "Embeddings": "backends.tables",
    "GuardError": "errors",
    "InputError": "errors",
    "Log": "data.log",
    "Policy": "ranking.policies.protocol",
    "Scores": "backends.tables",
    "UpliftRec": "estimator",
    "evaluate": "evaluation",
    "experiment": "evaluation.experiments",
    "load": "estimator",
    "report": "reporting",
    "reproduce": "reproduction.run",
    "split": "evaluation",
    "simulate": "simulation",
    "table": "data.sources",
    "tune": "tuning.tuner",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'upliftrec' has no attribute {name!r}")
    return getattr(import_module(f"upliftrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
