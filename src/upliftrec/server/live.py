"""Keep the newest sound model and catalogue in service."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event, Thread
from typing import Any, NamedTuple

from upliftrec.data.sources import Source, inputs_of
from upliftrec.errors import InputError
from upliftrec.estimator import UpliftRec, load
from upliftrec.server.loaded import LoadedModel
from upliftrec.server.metrics import Metrics

logger = logging.getLogger("upliftrec.server")

_Stamp = tuple[int, ...] | None


class _Stamps(NamedTuple):
    model: _Stamp
    items: _Stamp


class LiveModel:
    """Follows two files. `loaded` changes in one assignment, and only to one that is warm."""

    def __init__(
        self, model: Path, items: Source | None = None, defaults: dict[str, Any] | None = None
    ) -> None:
        self._model, self._items, self._defaults = model, items, defaults or {}
        self.metrics = Metrics()
        self.stale = False
        """Whether the files hold something newer than `loaded`, which was refused."""
        self._served = self._tried = self._seen = self._stamps()
        self.loaded = self._prepare(*self._read_model())
        self.metrics.swapped_in(self.loaded.model.state.shared.log)

    @contextmanager
    def watching(self, seconds: float) -> Iterator[None]:
        """Call `refresh` at this interval, on a thread."""
        stop = Event()

        def watch() -> None:
            while not stop.wait(seconds):
                self.refresh()

        Thread(target=watch, name="upliftrec-reload", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def refresh(self) -> None:
        """Take up files that have changed, once they have stayed the same since the last call."""
        before, stamps = self._seen, self._stamps()
        self._seen = stamps
        if stamps != before or stamps == self._tried:
            return
        self._tried = stamps
        is_current = self._swap(stamps, stamps)
        if not is_current and stamps.model != self._served.model:
            # A broken model must not hold up the retirement of items.
            self._swap(stamps._replace(model=self._served.model), stamps)
        self.stale = not is_current
        self.metrics.stale.set(self.stale)

    def _swap(self, wanted: _Stamps, on_disk: _Stamps) -> bool:
        if wanted == self._served:
            return True
        try:
            if wanted.model == self._served.model:
                loaded = self._prepare(self.loaded.model, self.loaded.version)
            else:
                loaded = self._prepare(*self._read_model())
            if self._stamps() != on_disk:
                raise InputError("The files changed while they were read, and will be read again.")
        except Exception as error:  # Whatever went wrong, the old model goes on serving.
            cause = error if isinstance(error, InputError) else repr(error)
            logger.error(f"Still serving model {self.loaded.version}. {cause}")
            self.metrics.reloads.labels("refused").inc()
            return False
        self.loaded, self._served = loaded, wanted
        self.metrics.reloads.labels("swapped").inc()
        self.metrics.swapped_in(loaded.model.state.shared.log)
        logger.info(f"Now serving model {loaded.version}.")
        return True

    def _read_model(self) -> tuple[UpliftRec, str]:
        model = load(self._model)
        with self._model.open("rb") as file:
            return model, hashlib.file_digest(file, "sha256").hexdigest()[:12]

    def _prepare(self, model: UpliftRec, version: str) -> LoadedModel:
        today = model if self._items is None else model.with_items(self._items)
        loaded = LoadedModel(today, version, self._defaults)
        loaded.warm_up()
        return replace(loaded, metrics=self.metrics.lists)

    def _stamps(self) -> _Stamps:
        return _Stamps(_stamp(self._model), None if self._items is None else _stamp(self._items))


def _stamp(source: Source) -> _Stamp:
    """Differs whenever a file, or any part in a folder, is written or replaced."""
    try:
        paths = inputs_of(source)
        files = [
            x for path in paths for x in (sorted(path.rglob("*")) if path.is_dir() else [path])
        ]
        found = [file.stat() for file in files]
    except OSError:
        return None
    return tuple(x for s in found for x in (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns))
