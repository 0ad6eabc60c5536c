"""Fit one method many times on one log, without repeating what a trial leaves unchanged."""

from collections.abc import Mapping
from typing import Any

from upliftrec.backends.protocol import Backend, Scorer
from upliftrec.data.training import Training
from upliftrec.methods.protocol import Method, find_method
from upliftrec.paper import PaperStages
from upliftrec.paper.settings import PaperSettings
from upliftrec.tuning.search import Space
from upliftrec.tuning.spaces import method_space


class FittedOnce:
    """A backend that remembers its fit to the log that is being tuned on."""

    def __init__(self, backend: Backend, data: Training) -> None:
        self._backend, self._data = backend, data
        self._scorer: Scorer | None = None

    def fit(self, data: Training) -> Scorer:
        if data.log is not self._data.log or data.catalog is not self._data.catalog:
            return self._backend.fit(data)
        if self._scorer is None:
            self._scorer = self._backend.fit(data)
        return self._scorer


class Stages:
    """A method, with one backend, on one log."""

    def __init__(self, method: str, data: Training, backend: Backend | None) -> None:
        self._name, self._recipe, self._data = method, find_method(method), data
        self._backend = backend
        is_paper = issubclass(self._recipe.settings, PaperSettings)
        self._paper = PaperStages(data, backend) if is_paper else None

    def fit(self, values: Mapping[str, Any]) -> Method:
        settings: Any = self._recipe.settings(**values)
        if self._paper is None:
            return self._recipe.fit(self._data, settings, self._backend)
        return self._paper.fit(settings)

    def space(self, values: Mapping[str, Any], n: int) -> Space:
        """The settings worth searching, given the fixed `values`."""
        if self._paper is None:
            return _dose_space(self._data)
        settings: Any = self._recipe.settings(**values)
        return method_space(self._name, len(self._paper.sampled(settings)), n)


def _dose_space(data: Training) -> Space:
    """What the fit cannot learn for itself. Held-out clicks say nothing about the dose's gate."""
    space: dict[str, tuple[Any, ...]] = {}
    time = data.log.time
    if time is not None and (days := (time.max() - time.min()) / 86_400) > 0:
        space["half_life"] = (*(float(f"{days / 2**k:.2g}") for k in range(4, -1, -1)), None)
    if not data.catalog.categorised:
        space["clusters"] = (4, 8, 16, 32)
    return space
