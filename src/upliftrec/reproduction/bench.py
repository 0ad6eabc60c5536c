"""One split of a data set, with the fits and rankings that its rows share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from upliftrec import __version__
from upliftrec._native.arrays import Ints
from upliftrec.backends.frozen import freeze
from upliftrec.backends.protocol import Backend, Scorer
from upliftrec.backends.registry import make_backend
from upliftrec.backends.top import Top, top_items
from upliftrec.backends.trained.base import Trained
from upliftrec.backends.trained.debiased import ExplicitIPS
from upliftrec.data.lists import NO_ITEM
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training
from upliftrec.paper import PaperStages
from upliftrec.persistence.modelfile import read_state, write_state
from upliftrec.reproduction.dataset import Dataset
from upliftrec.reproduction.experiment import Experiment
from upliftrec.reproduction.rows import Row
from upliftrec.reproduction.settings import Values
from upliftrec.reproduction.splits import Split, union
from upliftrec.reproduction.store import CUTOFFS, Result, digest
from upliftrec.stats.metrics import recall

Ranker = Callable[[bool, int], Ints]
"""Called with whether this is the test, and n. It gives the evaluated users' lists."""


class Bench:
    def __init__(
        self, experiment: Experiment, seed: int, done: dict[str, tuple[Row, Result]]
    ) -> None:
        self.experiment, self.seed, self.done = experiment, seed, done
        self.split = experiment.split(seed)
        self.users = self.split.users
        self.training = replace(
            experiment.dataset.training, seed=seed, validation=self.split.validation
        )
        self.clicked = self.training.log.clicked()
        self._candidates: dict[tuple[str, bool], Top] = {}

    def path(self, name: str, suffix: str, *depends_on: object) -> Path:
        """Where some work on this split is kept."""
        run = self.experiment
        key = digest(__version__, run.dataset.fingerprint, run.protocol, self.seed, *depends_on)
        return run.cache / f"{name}-seed{self.seed}-{key}{suffix}"

    def excluded(self, test: bool) -> Ragged:
        """What the evaluated users' lists leave out."""
        clicked = union(self.clicked, self.split.validation) if test else self.clicked
        return clicked.take(self.users)

    def validate(self, lists: Ints, truth: Ragged | None = None) -> float:
        """The mean recall of validation lists."""
        truth = self.split.validation if truth is None else truth
        return float(np.nanmean(recall(lists, truth.take(self.users))))

    def top(self, scorer: Scorer, n: int, exclude: Ragged) -> Top:
        return top_items(scorer, self.users, n, exclude, self.training.catalog.available)

    def backend(self, row: Row, settings: Values) -> Backend:
        backend = make_backend(row.spec, settings)
        if isinstance(backend, Trained):
            return backend.model_copy(update={"device": self.experiment.device})
        return backend

    def fit(self, backend: Backend, data: Training) -> Scorer:
        return fit_backend(backend, data, self.experiment.dataset, self.split)

    def kept(self, row: Row, settings: Values) -> "Kept":
        return Kept(self, row, settings)

    @cached_property
    def base(self) -> str:
        """The row whose scores and embeddings the re-rankers use."""
        return max(self.experiment.bases, key=lambda name: self.done[name][1].validation)

    def scorer(self, name: str) -> Scorer:
        row, result = self.done[name]
        return self.kept(row, result.settings).fit(self.training)

    def candidates(self, name: str, test: bool) -> Top:
        if (name, test) not in self._candidates:
            top = self.top(self.scorer(name), self.experiment.depth, self.excluded(test))
            self._candidates[name, test] = top
        return self._candidates[name, test]

    @cached_property
    def stages(self) -> PaperStages:
        """The paper's stages on the base's embeddings, whichever scores are then re-ranked."""
        dataset, training = self.experiment.dataset, self.training
        if dataset.groups is not None:
            catalog = replace(training.catalog, categories=dataset.groups)
            training = replace(training, catalog=catalog)
        row, result = self.done[self.base]
        backend = self.kept(row, result.settings)
        return PaperStages(training, backend, self.scorer(self.base), dataset.samples)


@dataclass(frozen=True)
class Kept:
    """A backend whose fits stay on disk, for other rows, processes and runs."""

    bench: Bench
    row: Row
    settings: Values

    def fit(self, data: Training) -> Scorer:
        data = replace(data, catalog=self.bench.training.catalog)
        if not self._path(data).exists():
            self.keep(self.bench.fit(self.bench.backend(self.row, self.settings), data), data)
        return read_state(self._path(data))

    def keep(self, scorer: Scorer, data: Training) -> None:
        spare = int(self.bench.split.validation.lengths.max())
        depth = max(self.bench.experiment.depth, *CUTOFFS)
        write_state(freeze(scorer, data, depth + spare), self._path(data))

    def _path(self, data: Training) -> Path:
        return self.bench.path(self.row.name, ".fit", self.row.version, self.settings, data.log)


def fit_backend(backend: Backend, data: Training, dataset: Dataset, split: Split) -> Scorer:
    """Explicit IPS takes the owners' propensities, or else the validation half's click rate."""
    if isinstance(backend, ExplicitIPS):
        return backend.fit(replace(data, random_log=split.rows), dataset.propensities)
    return backend.fit(data)


def padded(top: Top, n: int) -> Ints:
    """Users by `n` items, from a `Top` of at most that many."""
    lists = np.full((len(top.indptr) - 1, n), NO_ITEM)
    lists[np.arange(n) < np.diff(top.indptr)[:, None]] = top.item
    return lists


def items_at(top: Top, rows: Ints) -> Ints:
    """The items in some rows of the candidates, padding kept."""
    return np.append(top.item, NO_ITEM)[rows]
