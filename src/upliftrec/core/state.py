"""Mark the dataclasses that a model file may hold."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

SAVED: dict[str, type] = {}


def saved(name: str) -> Callable[[type[T]], type[T]]:
    """Let a dataclass or a `Settings` class be saved under `name`.

    The name and the field names are part of the file format. Fields hold arrays, numbers, text,
    None, other saved classes, and tuples or text-keyed dicts of these. Kernels do not check
    bounds, so the loader calls the class's `check()`, if it has one, on each object that it reads.
    """

    def register(cls: type[T]) -> type[T]:
        SAVED[name] = cls
        return cls

    return register


def require(holds: object, what: str) -> None:
    """For `check()` methods: raise unless `what` is as it should be."""
    if not holds:
        raise ValueError(f"inconsistent {what}")
