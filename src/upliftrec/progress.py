"""Progress reports, and the bars that show them on a terminal."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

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


PATIENCE = 0.3
"""Seconds of work before any bar is drawn."""


class _Bars:
    """One bar for each unfinished stage. Nothing stays on the screen between stages."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._display: Any = None
        self._tasks: dict[str, Any] = {}

    def __call__(self, stage: str, done: int, total: int) -> None:
        if done >= total:
            if stage in self._tasks:
                self._display.remove_task(self._tasks.pop(stage))
                if not self._tasks:
                    self.close()
        elif stage in self._tasks:
            self._display.update(self._tasks[stage], completed=done, total=total)
        elif time.monotonic() - self._since > PATIENCE:
            self._display = self._display or _start_display()
            self._tasks[stage] = self._display.add_task(stage, completed=done, total=total)

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None


def _start_display() -> Any:
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        *Progress.get_default_columns()[1:],
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    display.start()
    return display


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw bars for the work in this block, on a terminal, unless someone is already listening."""
    if is_reported() or not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    bars = _Bars()
    try:
        with report_progress(bars):
            yield
    finally:
        bars.close()
