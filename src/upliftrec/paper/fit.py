"""Fit the paper's methods, one stage after another."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.vectors import checked_vectors, unit_rows
from upliftrec.backends.als import ALS
from upliftrec.backends.frozen import freeze
from upliftrec.backends.protocol import Backend, Scorer
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.training import Training
from upliftrec.errors import InputError
from upliftrec.methods.groups import group_categories
from upliftrec.methods.verdict import BETWEEN_USERS
from upliftrec.paper.adrf import Curves, Pool
from upliftrec.paper.method import PaperMethod
from upliftrec.paper.propensity import propensity
from upliftrec.paper.samples import Cuts, Samples, cut_trails, make_samples, shares_and_rates
from upliftrec.paper.settings import AdrfSettings, MtefSettings, PaperSettings
from upliftrec.paper.space import Space, embed_samples

T = TypeVar("T")

_CUTS = ("history_share", "samples_per_user", "split_on", "min_clicks", "max_samples")
_SAMPLES = (*_CUTS, "groups")
_PROPENSITY = (*_SAMPLES, "bins", "propensity_neighbors", "propensity_floor")
_REMEMBERED = 8
"""How many results of each stage are kept."""


def fit_mtef(
    data: Training, settings: MtefSettings, backend: Backend | None = None, **ready: Any
) -> PaperMethod:
    """UpliftRec-MTEF. `ready` takes the ready-made parts that `PaperStages` does."""
    return PaperStages(data, backend, **ready).fit(settings)


def fit_adrf(
    data: Training, settings: AdrfSettings, backend: Backend | None = None, **ready: Any
) -> PaperMethod:
    """UpliftRec-ADRF. `ready` takes the ready-made parts that `PaperStages` does."""
    return PaperStages(data, backend, **ready).fit(settings)


@dataclass
class PaperStages:
    """The stages of a fit on one log. Each runs again only if a setting that it reads changes."""

    data: Training
    backend: Backend | None = None
    """None means ALS, unless there is a `scorer`."""
    scorer: Scorer | None = None
    """The backend, already fitted on `data`."""
    samples: Samples | None = None
    """Ready-made samples, with a column for each of `groups` or else for each category."""
    groups: Ints | None = None
    """Each category's group, ready-made."""
    _done: dict[str, dict[Hashable, Any]] = field(default_factory=dict, init=False, repr=False)

    def fit(self, settings: MtefSettings | AdrfSettings) -> PaperMethod:
        log = self.data.log
        catalog, group = self.grouping(settings)
        space, pool = self.space(settings), self.pool(settings)
        keep = max(settings.candidates, 200)
        scorer = self._once("freeze", keep, lambda: freeze(self.fitted, self.data, keep))
        shares, clicked, unit = self._once(
            "summary",
            settings.groups,
            lambda: (
                shares_and_rates(log, self._members(settings), log.indptr[:-1], log.indptr[1:])[0],
                log.clicked(),
                float(log.outcome[log.outcome > 0].mean(dtype=np.float64)),
            ),
        )
        return PaperMethod(
            settings=settings,
            catalog=catalog,
            group=group,
            notes=self._notes(settings),
            scorer=scorer,
            placer=None if space.placer is scorer else space.placer,
            pool=replace(pool, vectors=unit_rows(space.placed_sample)),
            curves=self.curves(settings),
            logged_share=np.vstack([shares, shares.mean(0)], dtype=np.float32),
            clicked=clicked,
            unit=unit,
            ceiling=float(log.outcome.max()),
        )

    @cached_property
    def fitted(self) -> Scorer:
        """The backend's scorer."""
        if not self.data.log.outcome.any():
            raise InputError("The log has no clicks. The method needs both clicks and non-clicks.")
        return self.scorer or (self.backend or ALS()).fit(self.data)

    @cached_property
    def embedder(self) -> Scorer:
        """The backend's scorer if it has embeddings, or else ALS."""
        return ALS().fit(self.data) if self.fitted.item_vectors() is None else self.fitted

    def grouping(self, settings: PaperSettings) -> tuple[Catalog, Ints]:
        """The catalogue, and each category's group."""
        catalog = self.data.catalog
        n_categories = catalog.categories.n_categories
        if self.groups is None and self.samples is None:

            def cluster() -> tuple[Catalog, Ints]:
                items = checked_vectors(self.embedder.item_vectors(), "item", catalog.n_items)
                return group_categories(catalog, items, settings.groups, self.data.seed)

            return self._once("groups", settings.groups, cluster)
        group = np.arange(n_categories) if self.groups is None else np.asarray(self.groups)
        whole = group.shape == (n_categories,) and group.dtype.kind in "iu"
        if not whole or group.min() < 0 or group.max() >= n_categories:
            raise InputError(
                f"Give one group for each of the {n_categories} categories, numbered from 0."
            )
        return catalog, group.astype(np.int32)

    def sampled(self, settings: PaperSettings) -> Samples:
        """The samples, at most `max_samples` of them."""
        return self._once("samples", _key(settings, _SAMPLES), lambda: self._sample(settings))

    def space(self, settings: PaperSettings) -> Space:
        """The embeddings of the users and the samples."""

        def embed() -> Space:
            backend = self.backend if self.embedder is self.fitted else None
            return embed_samples(self.data, self.sampled(settings), self.embedder, backend)

        return self._once("space", _key(settings, _CUTS), embed)

    def propensity(self, settings: PaperSettings) -> Floats:
        """Samples by groups."""
        return self._once(
            "propensity",
            _key(settings, _PROPENSITY),
            lambda: propensity(
                self.space(settings).sample,
                self.sampled(settings).treatment,
                bins=settings.bins,
                neighbors=settings.propensity_neighbors,
                floor=settings.propensity_floor,
            ),
        )

    def pool(self, settings: PaperSettings) -> Pool:
        """The samples with their weights."""
        samples = self.sampled(settings)
        return Pool.of(
            self.space(settings).sample,
            samples.treatment,
            samples.outcome,
            self.propensity(settings),
            settings.bins,
            settings.debias,
            samples.user,
        )

    def curves(self, settings: PaperSettings) -> Curves:
        """Every user's curves, and then the population's."""

        def estimate() -> Curves:
            pool = self.pool(settings)
            return pool.curves(self.space(settings).user, settings.neighbors).join(pool.overall())

        return self._once("curves", _key(settings, (*_PROPENSITY, "debias", "neighbors")), estimate)

    def _members(self, settings: PaperSettings) -> Membership:
        catalog, group = self.grouping(settings)
        return catalog.categories.regroup(group, int(group.max()) + 1)

    def _sample(self, settings: PaperSettings) -> Samples:
        members = self._members(settings)
        if self.samples is not None:
            ready = _checked(self.samples, members)
            return ready.take(self._kept(len(ready), settings))
        cuts = cut_trails(self.data.log, *_key(settings, _CUTS[:-1]))
        if not len(cuts.user):
            need, remedy = f"two {settings.split_on}", "Give a longer log"
            if settings.min_clicks:
                need += f" and {settings.min_clicks} clicks"
                remedy += ", or lower min_clicks"
            raise InputError(f"No user has {need}, so there is no sample to learn from. {remedy}.")
        kept = self._kept(len(cuts.user), settings)
        return make_samples(self.data.log, members, Cuts(*(column[kept] for column in cuts)))

    def _kept(self, count: int, settings: PaperSettings) -> Ints:
        chosen = np.random.default_rng(self.data.seed).permutation(count)[: settings.max_samples]
        return np.sort(chosen)

    def _notes(self, settings: PaperSettings) -> tuple[str, ...]:
        log, count = self.data.log, len(self.sampled(settings))
        notes = []
        if self.samples is None and log.time is None and log.slate is None:
            notes.append("The log has no time, so each user's rows were split in file order.")
        if self.embedder is not self.fitted:
            notes.append("The backend has no embeddings, so ALS found the groups and neighbours.")
        if count == settings.max_samples:
            notes.append(f"The pool of samples is capped at max_samples = {count:,}.")
        if settings.neighbors >= count:
            notes.append(
                f"With {count:,} samples and neighbors = {settings.neighbors:,}, "
                "every user has the same curves."
            )
        return (*notes, str(BETWEEN_USERS))

    def _once(self, stage: str, key: Hashable, compute: Callable[[], T]) -> T:
        done = self._done.setdefault(stage, {})
        done[key] = done.pop(key) if key in done else compute()
        if len(done) > _REMEMBERED:
            del done[next(iter(done))]
        return done[key]


def _key(settings: PaperSettings, names: tuple[str, ...]) -> tuple[Any, ...]:
    return tuple(getattr(settings, name) for name in names)


def _checked(samples: Samples, groups: Membership) -> Samples:
    """Ready-made samples, refused unless they fit the catalogue, and in order of user."""
    shape = (len(samples), groups.n_categories)
    if not len(samples) or not np.shape(samples.treatment) == np.shape(samples.outcome) == shape:
        raise InputError(
            f"The samples' treatment has shape {np.shape(samples.treatment)} and their outcome "
            f"{np.shape(samples.outcome)}. "
            f"Give one row per history and one column per group: {shape}."
        )
    items = samples.history.values
    if ((items < 0) | (items >= len(groups.set_of))).any():
        raise InputError(
            f"A sample's history has an unknown item. Use codes from 0 to {len(groups.set_of) - 1}."
        )
    return (
        samples if samples.user is None else samples.take(np.argsort(samples.user, kind="stable"))
    )
