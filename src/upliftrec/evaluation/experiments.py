"""The lift that an A/B test observed, beside the one predicted, and whether the test is sound."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, Unpack

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats
from upliftrec.data.columns import ColumnKeywords, Columns, takes_columns
from upliftrec.data.output import to_library
from upliftrec.data.tables import Source, shown
from upliftrec.errors import InputError
from upliftrec.estimator import UpliftRec
from upliftrec.evaluation.arms import MIXED, Arms, read_arms
from upliftrec.methods.verdict import Verdict
from upliftrec.spelling import respelled, spelled
from upliftrec.stats.lift import Lift, observed_lift

_SIZE_LEVEL = 0.001  # A false alarm costs a whole test, and a real fault is seldom subtle.
_FEW_USERS = 50
_OUTCOMES = {"click": "clicks", "reward": "reward", "rating": "likes"}
_PREDICTED = ("predicted", "predicted_low", "predicted_high")


@dataclass(frozen=True)
class Experiment:
    table: Any
    """Two rows for each arm but the control: first per list (or impression), then per user."""
    control: str
    users: dict[str, int]
    """By arm, without the users who were in several."""
    mixed_users: int
    size_p_value: float
    """Of the chi-squared test that the arms have their planned sizes."""
    problems: tuple[str, ...]
    """Reasons not to trust the result."""
    summary: str

    def __repr__(self) -> str:
        return self.summary


@takes_columns
def experiment(
    log: Source,
    arm: str,
    *,
    control: Any = None,
    split: Mapping[Any, float] | None = None,
    model: UpliftRec | None = None,
    candidates: Source | None = None,
    n: int = 10,
    score_kind: str = "rank",
    **columns: Unpack[ColumnKeywords],
) -> Experiment:
    """Compare each arm of a test that assigned whole users at random with its control.

    Each anonymous visitor counts as a user.

    Args:
        log: The test's impressions, with a column `arm`.
        control: The control arm. One called control, baseline, off, false, 0 or A is recognised.
        split: Each arm's planned size, in any unit. By default they are equal.
        model: The model under test, whose prediction is set beside the result.
        candidates: If the control was your own ranker, its candidates, for that prediction. They
            go with `n` and `score_kind` as in `rerank`.
        columns: The words of `Log`. By default the model's.
    """
    if candidates is not None and model is None:
        raise InputError(
            f"{spelled('candidates')} is for the model's prediction. "
            f"Give {spelled('model')} as well."
        )
    names = Columns().updated(columns) if columns or model is None else model.state.shared.columns
    arms = read_arms(log, arm, names, strict=bool(columns) or model is None)
    base, planned = arms.control(control), arms.planned(split)
    _require_enough(arms, names)
    verdict = None if model is None else model.verdict(candidates, n, score_kind)
    if model is not None and model.state.shared.columns.kind != names.kind:
        raise InputError(
            f"The model predicts {_OUTCOMES[model.state.shared.columns.kind]}, and this measures "
            f"{_OUTCOMES[names.kind]}. Name the same outcome, or leave {spelled('model')} out."
        )

    rows, lines = [], []
    for code in np.flatnonzero(np.arange(len(arms.names)) != base):
        for unit, exposure in ((arms.unit, arms.exposure), ("user", np.ones(len(arms.arm)))):
            sides, metric = (
                (arms.arm == code, arms.arm == base),
                f"{_OUTCOMES[names.kind]} per {unit}",
            )
            lift, p_value = observed_lift(arms.outcome, exposure, *sides)
            value, usual = (arms.outcome[x].sum() / exposure[x].sum() for x in sides)
            row = (arms.names[code], metric, usual, value, *astuple(lift), p_value)
            if unit != "user":
                lines.append(
                    _finding(f"{shown(row[0])} against {shown(arms.names[base])}", metric, lift)
                )
            if verdict is not None:
                row += astuple(verdict.gain) if verdict.gain and unit != "user" else (None,) * 3
            rows.append(row)
    figures = (
        "control",
        "value",
        "lift",
        "low",
        "high",
        "p_value",
        *(_PREDICTED if verdict else ()),
    )
    schema = {"arm": pl.String, "metric": pl.String} | dict.fromkeys(figures, pl.Float64)
    table = to_library(pl.DataFrame(rows, schema, orient="row"), arms.library)

    p_value, mixed = _size_p_value(arms, planned), int(np.count_nonzero(arms.arm == MIXED))
    problems = _problems(arms, planned, p_value, mixed)
    lines += [] if verdict is None else [_prediction(verdict)]
    lines += [f"Warning: {problem}" for problem in problems] or [
        f"The arms have their planned sizes ({_sizes(arms)}), and no user is in two."
    ]
    users = dict(zip(arms.names, arms.sizes.tolist(), strict=True))
    return Experiment(table, arms.names[base], users, mixed, p_value, problems, "\n".join(lines))


def _require_enough(arms: Arms, columns: Columns) -> None:
    if np.mean(arms.arm == MIXED) > 0.5:
        raise InputError(
            f"{arms.source}: most users are in several arms. Assign each user to one arm for the "
            f"whole test, or name the right column with {spelled('arm')}."
        )
    for code, name in enumerate(arms.names):
        if arms.sizes[code] < 2 or not arms.outcome[arms.arm == code].any():
            raise InputError(
                f"{arms.source}: the arm {shown(name)} has under two users of its own, or no "
                f"{columns.outcomes}. If it is a misspelling, correct it. "
                "Otherwise let the test run longer."
            )


def _finding(pair: str, metric: str, lift: Lift) -> str:
    found = "a gain" if lift.low > 0 else "a loss" if lift.high < 0 else "no clear difference"
    return f"Arm {pair}: {found}. The change in {metric} is {lift}."


def _prediction(verdict: Verdict) -> str:
    reason = respelled(verdict.reason)
    return reason if verdict.gain else f"The model predicts no gain or loss. {reason}"


def _size_p_value(arms: Arms, planned: Floats) -> float:
    from scipy.special import chdtrc

    expected = planned * arms.sizes.sum()
    return float(chdtrc(len(planned) - 1, ((arms.sizes - expected) ** 2 / expected).sum()))


def _sizes(arms: Arms) -> str:
    pairs = zip(arms.names, arms.sizes, strict=True)
    return ", ".join(f"{size:,} users in {shown(name)}" for name, size in pairs)


def _problems(arms: Arms, planned: Floats, p_value: float, mixed: int) -> tuple[str, ...]:
    problems = []
    if p_value < _SIZE_LEVEL:
        problems.append(
            f"The arms do not have their planned sizes: {_sizes(arms)}, against "
            f"{' : '.join(f'{100 * x:.3g}' for x in planned)} (p = {p_value:.1g}). Assignment or "
            "logging is at fault, and the lift may be too. "
            f"If the plan differed, give {spelled('split')}."
        )
    if mixed:
        problems.append(
            f"{mixed:,} of {len(arms.arm):,} users were in several arms, and are left out. They "
            "tend to be the most active, so check that assignment sticks to a user."
        )
    if arms.sizes.min() < _FEW_USERS:
        problems.append(f"An arm has only {arms.sizes.min()} users, so the interval is rough.")
    return tuple(problems)
