"""What a fitted model holds: a part that all users share, and a part with a row for each."""

from dataclasses import dataclass
from typing import Self

from upliftrec._native.arrays import Floats
from upliftrec._native.blocks import Blocks
from upliftrec._native.threads import map_threads
from upliftrec.data.bookmarks import bookmarks
from upliftrec.data.columns import Columns
from upliftrec.data.features import Feature
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.log import Log
from upliftrec.data.order import user_blocks
from upliftrec.data.ragged import Ragged
from upliftrec.data.sampling import split_users
from upliftrec.errors import require
from upliftrec.methods.protocol import Method, find_method
from upliftrec.methods.trial import Trial
from upliftrec.model.backend import BackendRecord
from upliftrec.model.profile import Profile
from upliftrec.model.traffic import Period
from upliftrec.settings import Settings


@dataclass(frozen=True)
class Shared:
    """How the model was fitted, and what its item, category, feature and context codes mean."""

    method: str
    settings: Settings
    seed: int
    columns: Columns
    items: Ids
    categories: tuple[str, ...]
    features: tuple[Feature, ...] = ()
    contexts: tuple[Feature, ...] = ()
    categorised: bool = True
    """False if the categories are the method's own clusters."""
    backend: BackendRecord | None = None
    """None if the method chose its own."""
    log: Profile | None = None
    """None in a model of format 1."""
    traffic: tuple[Period, ...] = ()
    trial: Trial | None = None
    notes: tuple[str, ...] = ()
    """Why a trial in the log was not used."""
    facets: tuple[Ids, ...] = ()
    """Each facet's values, by code."""

    @classmethod
    def of(
        cls,
        log: Log,
        name: str,
        settings: Settings,
        seed: int,
        method: Method,
        backend: BackendRecord | None = None,
        blocks: Blocks[Impressions] | None = None,
    ) -> Self:
        """`blocks` hold the log's rows, if `log` has only a sample of them."""
        blocks = blocks or split_users(log.impressions)
        count = method.catalog.categories.n_categories
        categories = tuple(log.categories.series)
        if not log.catalog.categorised and count > 1:
            categories = tuple(f"cluster {k + 1:0{len(str(count))}}" for k in range(count))
        return cls(
            *(name, settings, seed, log.columns, log.items, categories),
            *(log.features, log.contexts, log.catalog.categorised, backend),
            Profile.of(blocks, log.impressions, log.catalog.categories),
            facets=log.facets,
        )

    def check(self) -> None:
        require(isinstance(self.settings, find_method(self.method).settings), "settings")
        require(0 <= self.seed < 2**32, "seed")
        named = {name for name in self.categories if name.strip() and "\0" not in name}
        require(len(named) == len(self.categories), "category names")
        require(len(self.features) == len(self.columns.features), "features")
        require(len(self.contexts) == len(self.columns.context), "contexts")
        require(len(self.facets) == len(self.columns.facets), "facets")
        if self.log and self.categorised:
            require(len(self.log.share) == len(self.categories), "the log's shares")


@dataclass(frozen=True)
class Users:
    """One row for each user, in the order of their codes."""

    ids: Ids
    clicked: Ragged
    seen: Ragged
    last: Floats
    """Where the log ended, as `data.bookmarks` keeps it."""

    @classmethod
    def of(cls, ids: Ids, log: Impressions) -> Self:
        """Any anonymous visitors, who follow the users in `log`, are left out."""

        def histories(users: slice) -> tuple[Ragged, Ragged]:
            block = log.users_between(users.start, users.stop)
            return block.clicked(), block.seen()

        blocks = list(map_threads(histories, user_blocks(log.indptr[: len(ids) + 1])))
        clicked, seen = (Ragged.join([block[k] for block in blocks]) for k in (0, 1))
        return cls(ids, clicked, seen, bookmarks(log, len(ids)))

    def check(self) -> None:
        require(len(self.ids) == len(self.clicked) == len(self.seen), "numbers of users")
        require(self.last.shape == (len(self.ids), 3) and self.last.dtype == float, "bookmarks")


@dataclass(frozen=True)
class State:
    """All that a model file holds. The method has a shared part and a per-user part of its own."""

    shared: Shared
    users: Users
    method: Method

    @property
    def notes(self) -> tuple[str, ...]:
        """Those of a trial, and then the method's on the log alone."""
        trial = self.shared.trial
        measured = () if trial is None else (trial.summary, *trial.cautions)
        return (*measured, *self.shared.notes, *self.method.notes)

    def check(self) -> None:
        catalog, n_categories = self.method.catalog, len(self.shared.categories)
        require(catalog.n_items == len(self.shared.items), "numbers of items")
        require(catalog.categories.n_categories == n_categories, "numbers of categories")
        require(len(self.method.group) == n_categories, "numbers of categories")
        require(catalog.n_features == sum(map(len, self.shared.features)), "numbers of features")
        require(catalog.facet_names == self.shared.columns.facets, "facets")
        if catalog.facets is not None:
            require((catalog.facets < [*map(len, self.shared.facets)]).all(), "facet codes")
        for history in (self.users.clicked, self.users.seen):
            require(history.values.max(initial=-1) < catalog.n_items, "histories")
        require(self.method.n_users == len(self.users.ids), "numbers of users")
