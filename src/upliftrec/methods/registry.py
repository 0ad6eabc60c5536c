"""Methods by name."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from upliftrec.core.errors import InputError
from upliftrec.core.settings import Settings
from upliftrec.methods.protocol import Method

DEFAULT_METHOD = "dose"

# A module, its settings and its fit. Imported on use.
METHODS = {
    "dose": ("upliftrec.methods.dose", "DoseSettings", "fit"),
    "mtef": ("upliftrec.methods.paper", "MtefSettings", "fit_mtef"),
    "adrf": ("upliftrec.methods.paper", "AdrfSettings", "fit_adrf"),
}
TAKE_SAMPLES = ("mtef", "adrf")
"""The methods whose fit takes ready-made `samples` and `groups`."""


class Recipe(NamedTuple):
    settings: type[Settings]
    fit: Callable[..., Method]
    """Takes the training data, the settings and a backend or None."""


def find_method(name: str) -> Recipe:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"There is no method {name!r}. Use one of {', '.join(METHODS)}.")
    module, settings, fit = METHODS[name]
    home = import_module(module)
    return Recipe(getattr(home, settings), getattr(home, fit))
