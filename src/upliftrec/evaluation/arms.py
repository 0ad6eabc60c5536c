"""Each user's arm and totals, from a test's log."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.columns import Columns
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.limits import at_most
from upliftrec.data.rows import LogReader
from upliftrec.data.tables import Column, Library, Source, shown
from upliftrec.data.visitors import Tally
from upliftrec.dose.slates import define_slates
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

MOST_ARMS = 50
CONTROLS = ("control", "baseline", "off", "false", "0", "a")
"""The names by which the control arm is recognised, the clearest first."""
MIXED = -1


class Arms(NamedTuple):
    source: str
    library: Library | None
    names: list[str]
    arm: Ints
    """Each user's, or `MIXED`."""
    outcome: Floats
    exposure: Floats
    unit: str
    """What `exposure` counts: "list" or "impression"."""

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.arm[self.arm != MIXED], minlength=len(self.names))

    def find(self, name: Any, keyword: str) -> int:
        if _plain(name) not in self.names:
            raise InputError(
                f"{spelled(keyword)} names {shown(name)}, which is no arm of {self.source}. "
                f"Its arms are {self._listed}."
            )
        return self.names.index(_plain(name))

    def control(self, name: Any) -> int:
        if name is not None:
            return self.find(name, "control")
        for usual in CONTROLS:
            if usual in self.names:
                return self.names.index(usual)
        raise InputError(
            f"{self.source} has the arms {self._listed}. "
            f"Say which is the control with {spelled('control')}."
        )

    def planned(self, split: Mapping[Any, float] | None) -> Floats:
        """Each arm's planned fraction of the users."""
        weights = np.zeros(len(self.names)) if split else np.ones(len(self.names))
        for name, weight in (split or {}).items():
            if not isinstance(weight, Real) or not 0 < weight < math.inf:
                raise InputError(
                    f"{spelled('split')} gives {shown(name)} {shown(weight)}. "
                    "Give a number above 0."
                )
            weights[self.find(name, "split")] = weight
        if not weights.all():
            missing = shown(self.names[int(weights.argmin())])
            raise InputError(
                f"{spelled('split')} leaves out the arm {missing}. Give every arm its size."
            )
        weights /= weights.max()
        return weights / weights.sum()

    @property
    def _listed(self) -> str:
        return ", ".join(map(shown, self.names))


def read_arms(source: Source, arm: str, columns: Columns, strict: bool) -> Arms:
    table = columns.open(source, "the test's log")
    name = table.need(arm, keyword="arm")
    reader = LogReader(table, columns, strict=strict)
    items, item = reader.items()
    users, user = reader.people(item)
    if not len(user):
        raise InputError(f"{table.name} has no rows. It needs one for each item served.")
    log = reader.impressions(user, len(users), item, len(items))
    Tally.of(log, len(users.users)).report(table.name)
    names, row_arm = _read_names(table.column(name, repetitive=True))
    own = np.empty(len(users), np.int64)
    own[user] = row_arm
    own[user[own[user] != row_arm]] = MIXED
    outcome = np.bincount(log.user, log.outcome, log.n_users).astype(float)
    return Arms(table.name, table.library, names, own, outcome, *_exposure(log))


def _read_names(column: Column) -> tuple[list[str], Ints]:
    if column.values.dtype == pl.Boolean:
        column = Column(column.values.cast(pl.String), column.table)
    ids, codes = Ids.read(column, "Give every row its arm, or remove rows from outside the test.")
    remedy = f"Name the column of arms with {spelled('arm')}."
    at_most(len(ids), MOST_ARMS, f"Arms in {column}", remedy)
    plain = [_plain(name) for name in ids.series]
    names = sorted(set(plain))
    if len(names) < 2:
        raise InputError(f"{column}: every row is in {shown(names[0])}. A test needs two arms.")
    return names, np.array([names.index(name) for name in plain])[codes]


def _plain(name: Any) -> str:
    """Spellings that differ only in case, spacing or Unicode form are one arm."""
    return " ".join(normalize("NFKC", str(name)).split()).casefold()


def _exposure(log: Impressions) -> tuple[Floats, str]:
    source = define_slates(log, window=0, gap=0).source
    slate = {"slate_id": log.slate, "timestamps": log.time}.get(source)
    if slate is None:
        return np.diff(log.indptr).astype(float), "impression"
    is_first = np.r_[True, slate[1:] != slate[:-1]]
    is_first[log.indptr[:-1]] = True
    return np.bincount(log.user, is_first, log.n_users).astype(float), "list"
