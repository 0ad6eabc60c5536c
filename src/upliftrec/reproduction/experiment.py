"""What a run is asked to do, and the rules of its protocol."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from upliftrec.backends.registry import make_backend
from upliftrec.backends.trained.base import Trained
from upliftrec.reproduction.dataset import Dataset
from upliftrec.reproduction.rows import Row
from upliftrec.reproduction.settings import AUTHORS, QUICK, SAMPLING, STOPPING, Values
from upliftrec.reproduction.splits import Split, authors_split, random_split
from upliftrec.tuning.search import Space
from upliftrec.tuning.spaces import backend_space, method_space, policy_space

_DIVERSITY = ("mmr", "pmf", "calibration", "dpp")
_LONG_LOG = 500_000


class Recipe(NamedTuple):
    """How a row's settings are chosen: `fixed` ones, and a search of `space` from the defaults."""

    fixed: Values
    space: Space
    trials: int
    most_diverse: bool = False
    """Take the most diverse trial that keeps 90% of the base's recall, as the paper does."""


@dataclass(frozen=True)
class Experiment:
    dataset: Dataset
    protocol: str
    trials: int
    seeds: range
    quick: bool
    device: str
    cache: Path
    bases: tuple[str, ...]
    """The rows whose best, on validation, supplies the scores that the others re-rank."""

    @property
    def depth(self) -> int:
        """How many of the base's best items are re-ranked."""
        return 100 if self.dataset.training.catalog.n_items < 1000 or self.quick else 1000

    def split(self, seed: int) -> Split:
        if self.protocol == "authors":
            return authors_split(self.dataset.name, self.dataset.unbiased)
        return random_split(self.dataset.unbiased, self.dataset.training.log, seed)

    def recipe(self, row: Row) -> Recipe:
        authors = self.protocol == "authors"
        published = AUTHORS[self.dataset.name] if authors and row.name != "mtef-tuned" else {}
        if row.version:
            tunable = isinstance(row.spec, type)
            return Recipe({}, getattr(row.spec, "space", {}) if tunable else {}, self.trials)
        if row.kind == "backend":
            if self.quick and row.spec in QUICK:
                return Recipe(QUICK[row.spec], {}, 1)
            if row.spec in published:
                return Recipe(published[row.spec], {}, 1)
            stopping: Values = {}
            if isinstance(make_backend(row.spec), Trained):
                stopping |= STOPPING if authors else {}
                # A long log's epochs are slow, and each moves the model a long way.
                stopping |= {"patience": 3} if len(self.dataset.training.log) > _LONG_LOG else {}
            return Recipe(stopping, backend_space(row.spec), self.trials)
        if row.kind == "policy":
            if authors and row.spec in _DIVERSITY:  # Each of these grids has at most 25 points.
                trials = self.trials if self.quick else 26
                return Recipe({"rescale": False}, policy_space(row.spec), trials, True)
            return Recipe({}, policy_space(row.spec), self.trials)
        if row.kind not in ("mtef", "adrf"):
            return Recipe({}, {}, 1)
        fixed: Values = SAMPLING if authors else {}
        if row.kind in published:
            return Recipe(fixed | published[row.kind], {}, 1)
        space = dict(method_space(row.kind, self.dataset.training.log.n_users))
        if self.dataset.groups is not None:
            del space["groups"]
        return Recipe(fixed, space, self.trials)
