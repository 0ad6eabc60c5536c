"""Progress reports, for whoever listens. The numerical layers never print."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""

_listener: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def report_progress(listener: Progress | None) -> Iterator[None]:
    """Send the progress of the work done inside this block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def is_reported() -> bool:
    """Whether anybody is listening."""
    return _listener.get() is not None


def track(steps: Iterable[T], stage: str, total: int) -> Iterator[T]:
    """Yield each step, and report it. A loop that stops early reports itself complete."""
    listener = _listener.get()
    if listener is None:
        yield from steps
        return
    try:
        for done, step in enumerate(steps):
            listener(stage, done, total)
            yield step
    finally:
        listener(stage, total, total)
