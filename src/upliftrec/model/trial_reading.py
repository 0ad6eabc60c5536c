"""Read a trial from a log: each user's total over the whole period, and the arm to serve."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.blocks import BlockSum
from upliftrec.data.arms import ARMS, COLUMN, MODEL, RANKER, UNKNOWN_ARM
from upliftrec.data.impressions import Impressions
from upliftrec.data.visitors import counted
from upliftrec.methods.trial import ArmResult, Trial
from upliftrec.stats.contrasts import UNEVEN_LEVEL, Contrast, Rate, arm_rates, ceiling, uneven
from upliftrec.stats.winner import winner

GAIN_LEVEL = 0.01
"""The chance that any arm is said to beat a ranker which none does."""
_LOSS_LEVEL = 0.05  # It takes less to go back to the ranker, as that can harm nobody.
_FEWEST_USERS, _FEWEST_CLICKING = 10, 5
_MOST_SWITCHED = 0.2


class Reading(NamedTuple):
    trial: Trial | None = None
    notes: tuple[str, ...] = ()
    """Why a trial in the log was not used."""


class _Totals(NamedTuple):
    """Of a block. The lists have an array with a row for each user in the trial."""

    arm: list[Ints]
    outcome: list[Floats]
    earlier: list[Floats]
    """The outcome and the rows before the user's first in the trial."""
    times: list[float]
    rows: int
    switched: int
    unknown_rows: int


def read_trial(total: BlockSum[Impressions], unit: str) -> Reading:
    """`total` sums over a log's users, without its visitors. `unit` names the outcome."""
    found = total(_totals)
    if not found.rows:
        return Reading()
    arm, outcome, earlier = map(np.concatenate, found[:3])
    sizes = np.bincount(arm, minlength=len(ARMS))
    codes = np.flatnonzero(sizes >= _FEWEST_USERS)
    if obstacle := _obstacle(found, codes, outcome[arm == ARMS.index(RANKER)], unit):
        return Reading(None, (f"The log's trial was not used: {obstacle}",))
    kept = np.isin(arm, codes)
    arm, outcome = np.searchsorted(codes, arm[kept]), outcome[kept].astype(float)
    rates = arm_rates(arm, outcome, earlier=earlier[kept].astype(float))
    names = [ARMS[code] for code in codes]
    is_even = uneven(sizes[codes], np.full(len(codes), 1 / len(codes))) >= UNEVEN_LEVEL

    ranker, best = rates[0], winner(rates[0], rates[1:], GAIN_LEVEL)
    loses = MODEL in names and _loses(rates[names.index(MODEL)], ranker)
    lifts = [None, *(Contrast(x, ranker).lift() for x in rates[1:])]
    trial = Trial(
        tuple(
            ArmResult(name, x.users, x.value, y)
            for name, x, y in zip(names, rates, lifts, strict=True)
        ),
        "gain" if best.beats_control and is_even else "loss" if loses else "undecided",
        names[best.arm + 1],
        best.gain,
        found.rows,
        min(found.times, default=None),
        max(found.times, default=None),
        unit,
        _cautions(found, sizes, is_even, outcome, unit),
    )
    return Reading(trial)


def with_kept(reading: Reading, kept: Trial | None) -> Reading:
    """The log's own trial stands if it has more rows than the `kept` one, or is newer and decided.

    So the last days of a trial, as they leave a nightly log, cannot overturn the whole of it.
    """
    own = reading.trial
    if kept is None:
        return reading
    if own is not None:
        is_newer = own.end is None or kept.end is None or own.end > kept.end
        if own.rows > kept.rows or (is_newer and own.outcome != "undecided"):
            return reading
    passed_over = "The trial in this log adds too little to the earlier one, whose choice stands."
    return Reading(replace(kept, kept=True), reading.notes if own is None else (passed_over,))


def _totals(log: Impressions) -> _Totals:
    """A user keeps the arm of their first row in the trial, which nothing served can have moved."""
    if log.trial is None:
        return _Totals([], [], [], [], 0, 0, 0)
    rows, user = np.flatnonzero(log.trial >= 0), log.user
    is_first = np.diff(user[rows], prepend=-1) > 0
    first, member = rows[is_first], is_first.cumsum() - 1
    arm, earlier = log.trial[first], np.zeros((len(first), 2), np.float32)
    times = []
    if log.time is not None and len(rows):  # Without times, other rows may have come later.
        start, running = log.indptr[user[first]], np.r_[0, log.outcome.cumsum(dtype=float)]
        earlier[:, 0], earlier[:, 1] = running[first] - running[start], first - start
        times = [float(extreme(log.time[rows])) for extreme in (np.min, np.max)]
    return _Totals(
        [arm],
        [np.bincount(member, log.outcome[rows]).astype(np.float32)],
        [earlier],
        times,
        len(rows),
        len(np.unique(member[log.trial[rows] != arm[member]])),
        int(np.count_nonzero(log.trial == UNKNOWN_ARM)),
    )


def _loses(model: Rate, ranker: Rate) -> bool:
    return model.value < ranker.value and Contrast(model, ranker).p_value < 2 * _LOSS_LEVEL


def _obstacle(found: _Totals, codes: Ints, ranker: Floats, unit: str) -> str:
    users = sum(map(len, found.arm))
    if found.switched > _MOST_SWITCHED * users:
        return (
            f"{found.switched:,} of its {users:,} users were in several arms. Log the column "
            f"'{COLUMN}' as it is returned, with the user id that the list was made for."
        )
    if len(codes) < 2 or ARMS[codes[0]] != RANKER or np.count_nonzero(ranker) < _FEWEST_CLICKING:
        return (
            f"it needs {_FEWEST_USERS} users in the arm '{RANKER}', {_FEWEST_CLICKING} of them "
            f"with {unit}, and {_FEWEST_USERS} in another. It has {counted(users, 'user')} in all. "
            "Let it run longer, or raise `trial=`."
        )
    return ""


def _cautions(
    found: _Totals, sizes: Ints, is_even: bool, outcome: Floats, unit: str
) -> tuple[str, ...]:
    cautions = []
    if not is_even:
        counts = sizes[sizes >= _FEWEST_USERS]
        cautions.append(
            f"The arms should be equal, but have from {counts.min():,} to {counts.max():,} users, "
            "so none was allowed to win. Check that the log holds every list from the trial's "
            "first day on, clicked or not."
        )
    if small := [f"'{x}'" for x, k in zip(ARMS, sizes, strict=True) if 0 < k < _FEWEST_USERS]:
        cautions.append(f"Left out for having under {_FEWEST_USERS} users: {', '.join(small)}.")
    if found.switched:
        cautions.append(
            f"{counted(found.switched, 'user')} changed arms. Each counts in their first, which "
            "makes the arms look a little more alike."
        )
    if found.unknown_rows:
        cautions.append(
            f"Left out: {counted(found.unknown_rows, 'row')} whose '{COLUMN}' names no arm. "
            "Log it as it is returned."
        )
    if extreme := int(np.count_nonzero(outcome > (most := ceiling(outcome)))):
        cautions.append(f"The {unit} of {counted(extreme, 'extreme user')} counted as {most:,.4g}.")
    return tuple(cautions)
