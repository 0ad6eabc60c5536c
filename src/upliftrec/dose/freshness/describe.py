"""What a model says of freshness: its notes and its curves."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.freshness.model import NEW, Freshness
from upliftrec.methods.curves import PastCurve

_HOUR, _DAY = 3600, 86_400


def notes(own: Freshness, missed: Freshness) -> list[str]:
    """`missed` is the part that the logged score misses."""
    found = []
    if own.ageing is not None and own.curve is not None:
        last = np.flatnonzero(own.curve.supported)[-1]
        curve = own.ageing.curves[NEW]
        found.append(
            f"A new item's appeal changes with its age, by {np.expm1(curve[last] - curve[0]):+.0%} "
            f"in its first {_duration(own.curve.scale.ages[last])}."
        )
    if own.drift is not None and own.drift.timescale is not None:
        half_life = _duration(np.log(2) * own.drift.timescale)
        found.append(f"Items' appeal drifts. Half of a typical swing is gone after {half_life}.")
    elif own.drift is not None:
        count = len(own.drift.items)
        items = "one item" if count == 1 else f"{count:,} items"
        found.append(f"The appeal of {items} changed during the log, so later rows count for more.")
    parts = {"age": missed.ageing, "drift": missed.drift}
    if names := [name for name, part in parts.items() if part is not None]:
        found.append(
            f"The logged score misses some of the items' {' and '.join(names)}. `rerank` corrects "
            "for that, where the candidates' scores are on the log's scale."
        )
    return found


def age_curves(own: Freshness, missed: Freshness) -> list[PastCurve]:
    """Against the average showing of a new item, at the ages that the log supports."""
    found = []
    for series, part in (("new items", own), ("beyond the ranker's score", missed)):
        if (curve := part.curve) is not None:
            ages, estimate, error = (
                x[curve.supported] for x in (curve.scale.ages, curve.estimate, curve.error)
            )
            unit, applied = "hours since first shown", curve.part * estimate
            found.append(
                PastCurve.from_logs("age", series, unit, ages / _HOUR, estimate, error, applied)
            )
    return found


def multipliers(freshness: Freshness, items: Ints, time: Floats) -> dict[str, Floats]:
    parts = {"age": freshness.ageing, "drift": freshness.drift}
    return {name: np.exp(x.shift(items, time)) for name, x in parts.items() if x is not None}


def _duration(seconds: float) -> str:
    """In round words.

    >>> _duration(200), _duration(90_000), _duration(400_000)
    ('3 minutes', '25 hours', '5 days')
    """
    for name, length in (("days", _DAY), ("hours", _HOUR), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {name}"
    return f"{seconds:.2g} seconds"
