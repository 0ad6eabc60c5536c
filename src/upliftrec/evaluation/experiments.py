"""The lift that an A/B test observed, beside the one predicted, and whether the test is sound."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats
from upliftrec.data.arms import ARMS, MODEL
from upliftrec.data.columns import ColumnKeywords, Columns, takes_columns
from upliftrec.data.forks import require_polars
from upliftrec.data.output import to_library
from upliftrec.data.tables import Source, shown
from upliftrec.data.visitors import counted
from upliftrec.errors import InputError
from upliftrec.estimator import UpliftRec
from upliftrec.evaluation.arms import MIXED, Arms, read_arms
from upliftrec.methods.verdict import Verdict
from upliftrec.spelling import respelled, spelled
from upliftrec.stats.contrasts import UNEVEN_LEVEL, Contrast, arm_rates, ceiling, uneven
from upliftrec.stats.lift import Lift

Guardrails = str | Iterable[str] | Mapping[str, Literal["higher", "lower"]]

_FEW_USERS = 50
_OUTCOMES = {"click": "clicks", "reward": "reward", "rating": "likes"}
_PREDICTED = ("predicted", "predicted_low", "predicted_high")


@dataclass(frozen=True)
class Experiment:
    """What an A/B test showed. It prints as its `summary`."""

    table: Any
    """For each arm but the control: a row per list (or impression), per user, and per guardrail."""
    control: str
    """The arm that the others are compared with."""
    users: dict[str, int]
    """By arm, without the users who were in several."""
    mixed_users: int
    """How many users were in several arms, and so are left out."""
    size_p_value: float
    """Of the chi-squared test that the arms have their planned sizes."""
    problems: tuple[str, ...]
    """Reasons not to trust the result."""
    summary: str
    """The result in sentences."""
    breaches: tuple[str, ...] = ()
    """What an arm made clearly worse, among the guardrails and the outcome per user."""

    def __repr__(self) -> str:
        return self.summary


class _Metric(NamedTuple):
    name: str
    outcome: Floats
    exposure: Floats | None
    tests: int
    """How many comparisons share its 5% of false alarms (Bonferroni)."""
    sign: int = 1
    """-1 if less is better."""


class _Row(NamedTuple):
    arm: str
    metric: str
    control: float
    value: float
    lift: float
    low: float
    high: float
    p_value: float


@takes_columns
def experiment(
    log: Source,
    arm: str,
    *,
    control: Any = None,
    split: Mapping[Any, float] | None = None,
    before: Source | None = None,
    guardrails: Guardrails | None = None,
    looks: int = 1,
    model: UpliftRec | None = None,
    candidates: Source | None = None,
    n: int = 10,
    score_kind: str = "rank",
    **columns: Unpack[ColumnKeywords],
) -> Experiment:
    """Compare each arm of a test that assigned whole users at random with its control.

    Each anonymous visitor counts as a user. Intervals and p-values allow for the number of arms.

    Args:
        log: The test's impressions, with each user's arm.
        arm: The name of that column.
        control: The control arm, unless it is called control, baseline, ranker, off, false, 0 or A.
        split: Each arm's planned size, in any unit. By default they are equal.
        before: A log of the same users from before the test, which narrows the intervals.
        guardrails: Other columns to total for each user. More is taken to be better, unless a
            dict says otherwise: `{"revenue": "higher", "complaint": "lower"}`.
        looks: How many times you may look at this test, such as its number of days.
        model: The model under test, whose prediction is set beside the result.
        candidates: If the control was your own ranker, its candidates, for that prediction. They
            go with `n` and `score_kind` as in `rerank`.
        columns: The words of `Log`. By default the model's.
    """
    require_polars()
    if candidates is not None and model is None:
        raise InputError(
            f"{spelled('candidates')} is for the model's prediction. "
            f"Give {spelled('model')} as well."
        )
    if isinstance(looks, bool) or not isinstance(looks, Integral) or not 1 <= looks <= 10**6:
        raise InputError(
            f"{spelled('looks')} is how many times you may look at the test: a whole number "
            f"from 1 to a million, not {looks!r}."
        )
    wanted = _directions(guardrails)
    names = Columns().updated(columns) if columns or model is None else model.state.shared.columns
    arms = read_arms(log, arm, names, bool(columns) or model is None, wanted, before)
    base, planned = arms.control(control), arms.planned(split)
    _require_enough(arms, names)
    verdict = None if model is None else model.verdict(candidates, n, score_kind)
    if model is not None and model.state.shared.columns.kind != names.kind:
        raise InputError(
            f"The model predicts {_OUTCOMES[model.state.shared.columns.kind]}, and this measures "
            f"{_OUTCOMES[names.kind]}. Name the same outcome, or leave {spelled('model')} out."
        )

    tests, outcome = int(looks) * (len(arms.names) - 1), _OUTCOMES[names.kind]
    metrics = [
        _Metric(f"{outcome} per {arms.unit}", arms.outcome, arms.exposure, tests),
        _Metric(f"{outcome} per user", arms.outcome, None, tests),
        *(
            _Metric(f"{name} per user", arms.guardrails[name], None, tests * len(wanted), sign)
            for name, sign in wanted.items()
        ),
    ]
    by_arm = list(zip(*(_compare(arms, base, metric) for metric in metrics), strict=True))
    lines = [_finding(rows[0], arms.names[base]) for rows in by_arm]
    breaches = tuple(
        f"{shown(row.arm)} made {row.metric} worse: {_change(row)}."
        for rows in by_arm
        for row, metric in zip(rows[1:], metrics[1:], strict=True)
        if (row.high < 0 if metric.sign > 0 else row.low > 0)
    )
    lines += [f"Guardrail: {breach}" for breach in breaches]
    lines += ["No guardrail is clearly worse."] * bool(wanted and not breaches)
    lines += [_allowance(len(by_arm), int(looks)), *_capping(arms, outcome)]
    lines += [] if verdict is None else [_prediction(verdict.forecast or verdict)]

    p_value, mixed = uneven(arms.sizes, planned), int(np.count_nonzero(arms.arm == MIXED))
    problems = _problems(arms, planned, p_value, mixed, names)
    lines += [f"Warning: {problem}" for problem in problems] or [
        f"The arms have their planned sizes ({_sizes(arms)}), and no user is in two."
    ]
    users = dict(zip(arms.names, arms.sizes.tolist(), strict=True))
    table = to_library(_table(by_arm, verdict), arms.library)
    return Experiment(
        table, arms.names[base], users, mixed, p_value, problems, "\n".join(lines), breaches
    )


def _directions(guardrails: Guardrails | None) -> dict[str, int]:
    """Each guardrail's column, and 1 if it should not fall or -1 if it should not rise."""
    is_one = isinstance(guardrails, str) or not isinstance(guardrails, Iterable | None)
    given: Any = [guardrails] if is_one else () if guardrails is None else guardrails
    better = given if isinstance(given, Mapping) else dict.fromkeys(given, "higher")
    for name, word in better.items():
        if not isinstance(name, str) or word not in ("higher", "lower"):
            raise InputError(
                f"{spelled('guardrails')} gives {shown(name)} {shown(word)}. Name a column, "
                "and say which is better: higher or lower."
            )
    return {name: 1 if word == "higher" else -1 for name, word in better.items()}


def _require_enough(arms: Arms, columns: Columns) -> None:
    if np.mean(arms.arm == MIXED) > 0.5:
        raise InputError(
            f"{arms.source}: most users are in several arms. Assign each user to one arm for the "
            f"whole test, or name the right column with {spelled('arm')}."
        )
    if arms.sizes.min() < 2:
        raise InputError(
            f"{arms.source}: the arm {shown(arms.names[arms.sizes.argmin()])} has under two users "
            "of its own. If it is a misspelling, correct it. Otherwise let the test run longer."
        )
    if not arms.outcome.any():
        raise InputError(
            f"{arms.source} has no {columns.outcomes} in any arm. Check the column of "
            f"{spelled(columns.kind)}, or let the test run longer."
        )


def _compare(arms: Arms, base: int, metric: _Metric) -> list[_Row]:
    own = arms.arm != MIXED
    exposure, earlier = (x if x is None else x[own] for x in (metric.exposure, arms.earlier))
    rates, rows = arm_rates(arms.arm[own], metric.outcome[own], exposure, earlier), []
    for name, rate in zip(arms.names, rates, strict=True):
        if name != arms.names[base]:
            contrast = Contrast(rate, rates[base])
            lift, low, high = map(_unbounded, astuple(contrast.lift(0.05 / metric.tests)))
            p_value = min(contrast.p_value * metric.tests, 1.0)
            values = rates[base].value, rate.value
            rows.append(_Row(name, metric.name, *values, lift, low, high, p_value))
    return rows


def _unbounded(lift: float) -> float:
    """A contrast stops just short of the extremes, so that a model file can hold it."""
    return math.inf if lift > 1e12 else -1.0 if lift < 1e-12 - 1 else lift


def _table(by_arm: list[tuple[_Row, ...]], verdict: Verdict | None) -> pl.DataFrame:
    rows: list[tuple[Any, ...]] = []
    for own in by_arm:
        predicted: tuple[Any, ...] = ()
        if verdict is not None:  # Of a trial's arms, the prediction is for one.
            subject = MODEL if verdict.trial is None else verdict.trial.measured
            applies = own[0].arm == subject or own[0].arm not in ARMS
            predicted = astuple(verdict.predicted) if verdict.predicted and applies else (None,) * 3
        rows += [(*own[0], *predicted), *((*x, *[None] * len(predicted)) for x in own[1:])]
    figures = (*_Row._fields[2:], *(_PREDICTED if verdict else ()))
    schema = {"arm": pl.String, "metric": pl.String} | dict.fromkeys(figures, pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def _finding(row: _Row, control: str) -> str:
    found = "a gain" if row.low > 0 else "a loss" if row.high < 0 else "no clear difference"
    return (
        f"Arm {shown(row.arm)} against {shown(control)}: {found}. "
        f"The change in {row.metric} is {_change(row)}."
    )


def _change(row: _Row) -> str:
    if not row.control:
        return f"from 0 to {row.value:.3g}"
    if row.high == math.inf:
        return f"{row.lift:+.1%} (95% interval from {row.low:+.1%}, with no upper bound)"
    return str(Lift(row.lift, row.low, row.high))


def _allowance(comparisons: int, looks: int) -> str:
    arms = f"all {comparisons} comparisons at once, and " * (comparisons > 1)
    if looks > 1:
        return f"The intervals hold for {arms}up to {looks:,} looks."
    return (
        f"The intervals hold for {arms}one look at the end of the test. If you look every day, "
        f"give the number of days as {spelled('looks')}."
    )


def _capping(arms: Arms, outcome: str) -> list[str]:
    lines = []
    for name, totals in [(outcome, arms.outcome), *arms.guardrails.items()]:
        own = totals[arms.arm != MIXED]
        if count := int(np.count_nonzero(own > (most := ceiling(own)))):
            lines.append(f"The {name} of {counted(count, 'extreme user')} counted as {most:,.4g}.")
    return lines


def _prediction(verdict: Verdict) -> str:
    reason = respelled(verdict.reason)
    return reason if verdict.gain else f"The model predicts no gain or loss. {reason}"


def _sizes(arms: Arms) -> str:
    pairs = zip(arms.names, arms.sizes, strict=True)
    return ", ".join(f"{size:,} users in {shown(name)}" for name, size in pairs)


def _problems(
    arms: Arms, planned: Floats, p_value: float, mixed: int, columns: Columns
) -> tuple[str, ...]:
    problems = []
    if p_value < UNEVEN_LEVEL:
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
    problems += [
        f"The arm {shown(name)} has no {columns.outcomes}. Check that they are logged there."
        for code, name in enumerate(arms.names)
        if not arms.outcome[arms.arm == code].any()
    ]
    return tuple(problems)
