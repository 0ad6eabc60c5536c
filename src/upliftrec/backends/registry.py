"""Backends by name."""

from collections.abc import Mapping
from typing import Any

from upliftrec.backends.protocol import Backend
from upliftrec.settings import build

# Imported on use, because some need PyTorch.
BACKENDS = {
    "als": "upliftrec.backends.als:ALS",
    "popularity": "upliftrec.backends.popularity:Popularity",
    "random": "upliftrec.backends.random:Random",
    "ease": "upliftrec.backends.ease:EASE",
    "mf": "upliftrec.backends.trained.plain:MF",
    "fm": "upliftrec.backends.trained.plain:FM",
    "lightgcn": "upliftrec.backends.trained.plain:LightGCN",
    "ips": "upliftrec.backends.trained.debiased:IPS",
    "ips-explicit": "upliftrec.backends.trained.debiased:ExplicitIPS",
    "bc-loss": "upliftrec.backends.trained.debiased:BCLoss",
    "idcf": "upliftrec.backends.trained.debiased:IDCF",
    "autodebias": "upliftrec.backends.trained.debiased:AutoDebias",
    "interd": "upliftrec.backends.trained.debiased:InterD",
}


def make_backend(spec: object, settings: Mapping[str, Any] | None = None) -> Backend:
    """A backend from a name, a `mypackage:Mine`, a `Backend` or a fitted `implicit` model.

    >>> make_backend("als", {"factors": 8}).factors
    8
    """
    if any(base.__module__.startswith("implicit.") for base in type(spec).__mro__):
        from upliftrec.backends.implicit_models import Implicit

        spec = Implicit(spec)
    return build(spec, settings or {}, BACKENDS, "backend", "fit")
