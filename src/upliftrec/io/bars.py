"""Draw the library's progress reports on a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from upliftrec.core import progress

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
    if progress.is_reported() or not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    bars = _Bars()
    try:
        with progress.report_progress(bars):
            yield
    finally:
        bars.close()
