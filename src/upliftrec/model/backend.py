"""What a model remembers of its backend, so that it can be fitted again once saved and loaded."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from upliftrec.backends.protocol import Backend
from upliftrec.errors import InputError, require


@dataclass(frozen=True)
class BackendRecord:
    """Only text, so that loading it imports nothing."""

    name: str | None
    """A name or a `mypackage:Mine`. None if the backend cannot be built again."""
    settings: str
    """A JSON object."""
    description: str
    """What the backend was, in words that follow "fitted with"."""

    @classmethod
    def of(cls, spec: object, settings: Mapping[str, Any] | None = None) -> Self:
        """`spec` and `settings` are as `UpliftRec` takes them."""
        if not isinstance(spec, str):
            kind = spec if isinstance(spec, type) else type(spec)
            return cls(None, "{}", f"a backend given as a Python object ({kind.__name__})")
        text = _as_json(dict(settings or {}))
        if text is None:
            return cls(None, "{}", f"the backend {spec!r} and settings that are not plain JSON")
        return cls(spec, text, f"the backend {spec!r}")

    def rebuild(self) -> Backend:
        from upliftrec.backends.registry import make_backend

        if self.name is None:
            raise InputError(
                f"This model was fitted with {self.description}, so it cannot be fitted again as "
                "it is. Pass the backend to a new model: UpliftRec(model.method, backend=..., "
                "backend_settings=..., seed=model.seed, **dict(model.settings)).fit(log)."
            )
        return make_backend(self.name, json.loads(self.settings))

    def check(self) -> None:
        require(isinstance(json.loads(self.settings), dict), "backend settings")


def _as_json(settings: dict[str, Any]) -> str | None:
    """None unless the text would give the same settings back."""
    try:
        text = json.dumps(settings, sort_keys=True, default=np.generic.item)
    except (TypeError, ValueError):
        return None
    return text if json.loads(text) == settings else None
