"""Each user's arm and totals, from a test's log."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data import values
from upliftrec.data.arms import COLUMN, OUTSIDE, RANKER
from upliftrec.data.columns import Columns
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.layouts.opening import no_rows
from upliftrec.data.limits import at_most
from upliftrec.data.rows import LogReader
from upliftrec.data.tables import Column, Library, Source, shown
from upliftrec.data.visitors import Roster, Tally, counted, read_optional_ids, recoded
from upliftrec.dose.slates import define_slates
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

MOST_ARMS = 50
CONTROLS = ("control", "baseline", RANKER, "off", "false", "0", "a")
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
    guardrails: dict[str, Floats]
    earlier: Floats | None
    """Users by their totals before the test."""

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


def read_arms(
    source: Source,
    arm: str,
    columns: Columns,
    strict: bool,
    guardrails: Collection[str] = (),
    before: Source | None = None,
) -> Arms:
    reader = LogReader(source, columns, "the test's log", strict)
    table = reader.table
    name = table.need(arm, keyword="arm")
    extra = {x: table.need(x, keyword="guardrails") for x in guardrails}
    items, item = reader.items()
    people, user = reader.people(item)
    if not len(user):
        raise no_rows(table)
    names, row_arm = _read_names(table.column(name, repetitive=True), name == COLUMN)
    user = np.where(row_arm < 0, -1, user).astype(user.dtype)
    log = reader.impressions(user, len(people), item, len(items))
    Tally.of(log, len(people.users)).report(table.name)
    own = np.empty(len(people) + 1, np.int64)  # The last takes the rows from outside the test.
    own[user] = row_arm
    own[user[own[user] != row_arm]] = MIXED
    tested = np.flatnonzero(np.diff(log.indptr))
    totals = {x: _total(table.column(found), user, len(people)) for x, found in extra.items()}
    earlier = None if before is None else _earlier(before, columns, people, log, guardrails)
    exposure, unit = _exposure(log)
    return Arms(
        table.name,
        table.library,
        names,
        own[tested],
        _outcome(log)[tested],
        exposure[tested],
        unit,
        {x: total[tested] for x, total in totals.items()},
        None if earlier is None else earlier[tested],
    )


def _earlier(
    source: Source, columns: Columns, people: Roster, test: Impressions, guardrails: Collection[str]
) -> Floats:
    """Each user's outcome, rows and guardrails in an earlier log. Those it lacks have zeros."""
    reader = LogReader(source, columns, "the earlier log")
    table, (users, user), (items, item) = reader.table, reader.users(), reader.items()
    people.users.require_overlap(users, table.name, "user")
    user = recoded(user, users, people.users)
    log = reader.impressions(user, len(people), item, len(items))
    rows = np.diff(log.indptr)
    if log.time is not None and test.time is not None:
        both = np.flatnonzero((rows > 0) & (np.diff(test.indptr) > 0))
        if late := np.count_nonzero(
            log.time[log.indptr[both + 1] - 1] >= test.time[test.indptr[both]]
        ):
            raise InputError(
                f"{table.name} runs into the test for {counted(int(late), 'user')}, which would "
                f"hide its effect. Give {spelled('before')} only rows from before the test began."
            )
    found = filter(None, map(table.find, guardrails))
    totals = [_total(table.column(name), user, len(people)) for name in found]
    return np.column_stack([_outcome(log), rows, *totals])


def _outcome(log: Impressions) -> Floats:
    return np.bincount(log.user, log.outcome, log.n_users).astype(float)


def _total(column: Column, user: Ints, n_users: int) -> Floats:
    """Each user's sum. An empty cell is 0."""
    column = values.filled(column)
    try:
        amount = values.flags(column).astype(float)
    except InputError:
        amount = values.small_numbers(column).astype(float)
    column.refuse(amount < 0, "a negative value", "Give gains and losses a guardrail each.")
    return np.bincount(user + 1, amount, n_users + 1)[1:].astype(float)


def _read_names(column: Column, is_trial: bool) -> tuple[list[str], Ints]:
    """The arms, and each row's. A row from outside a trial has -1."""
    if column.values.dtype == pl.Boolean:
        column = Column(column.values.cast(pl.String), column.table)
    if is_trial:
        ids, codes = read_optional_ids(column)
    else:
        remedy = "Give every row its arm, or remove rows from outside the test."
        ids, codes = Ids.read(column, remedy)
    remedy = f"Name the column of arms with {spelled('arm')}."
    at_most(len(ids), MOST_ARMS, f"Arms in {column}", remedy)
    plain = [_plain(name) for name in ids.series]
    names = sorted(set(plain) - {OUTSIDE})
    if len(names) < 2:
        found = f"only the arm {shown(names[0])}" if names else "no arm"
        raise InputError(f"{column}: it has {found}. A test needs two arms.")
    return names, np.array([names.index(x) if x in names else -1 for x in [*plain, OUTSIDE]])[codes]


def _plain(name: Any) -> str:
    """Spellings that differ only in case, spacing or Unicode form are one arm."""
    return " ".join(normalize("NFKC", str(name)).split()).casefold()


def _exposure(log: Impressions) -> tuple[Floats, str]:
    source = define_slates(log, window=0, gap=0).source
    slate = {"slate_id": log.slate, "timestamps": log.time}.get(source)
    if slate is None:
        return np.diff(log.indptr).astype(float), "impression"
    is_first = np.r_[True, slate[1:] != slate[:-1]]
    is_first[log.indptr[:-1][np.diff(log.indptr) > 0]] = True
    return np.bincount(log.user, is_first, log.n_users).astype(float), "list"
