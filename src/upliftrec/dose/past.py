"""Repeats and boredom as lists use them and as users are shown them."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.lists import Candidates
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.layout import Weights
from upliftrec.dose.memory import BOREDOM, REPEATS
from upliftrec.dose.preferences.scoring import row_means
from upliftrec.dose.showings import counts_of
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.terms.base import Offer
from upliftrec.dose.terms.past import COUNTS, RecentClicks, RecentShare
from upliftrec.methods.curves import PastCurve

_SHARES, _CLICKS = np.linspace(0, 0.6, 13), np.arange(6.0)


def log_multipliers(
    shared: Shared, people: UserStates, users: Ints, candidates: Candidates, at: float | None,
    for_lists: bool = True,
) -> dict[str, Floats]:  # fmt: skip
    """What "repeats" and "boredom" add to each candidate, where they are established.

    Lists never act on a rise, and count what a slot costs later visits. Predictions do neither.
    """
    memory, spec, found = shared.clicks.memory, shared.clicks.spec, {}
    if memory is None:
        return {}
    if people.showings is not None:
        counts = counts_of(people.showings, users, candidates)
        found["repeats"] = (memory.discounts if for_lists else memory.by_count)[*counts.T]
    if memory.bores:
        assert people.traces is not None
        offer = Offer(candidates, recency=memory.clock.features(people.traces, users, at))
        weights = memory.long_run if for_lists else memory.weights
        table = sum(spec[x].log_value(weights[x], offer) for x in BOREDOM if x in weights)
        group = shared.whole_group(candidates.categories.n_categories)
        found["boredom"] = row_means(table, candidates.indptr, candidates.categories, group)  # type: ignore[arg-type]
    return found


def curves(model: ClickModel) -> list[PastCurve]:
    """Each count of repeats, and boredom for the average category."""
    memory = model.memory
    if memory is None:
        return []

    def curve(name: str, x: Floats, columns: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """`columns` is points by the term's coefficients."""
        applied: Weights = memory.weights
        acted = np.minimum(columns @ applied[name], 0) if name in applied else 0 * x
        error = np.linalg.norm(columns @ memory.root[name], axis=1)
        return x, columns @ memory.estimates[name], error, acted

    counts, usual = COUNTS[:11].astype(float), np.append(model.support.usual_share, 0)
    usual *= memory.clock.fill
    found = [
        PastCurve.from_logs(
            "repeats", name, "times before", *curve(name, counts, np.eye(11, len(COUNTS)))
        )
        for name in REPEATS
        if name in memory.estimates
    ]
    for name, unit, x, columns in (
        (RecentShare.name, "share of the latest lists", _SHARES, np.outer(_SHARES, usual)),
        (RecentClicks.name, "recent clicks in the category", _CLICKS, np.log1p(_CLICKS)[:, None]),
    ):
        if name in memory.estimates:
            found.append(PastCurve.from_logs("boredom", name, unit, *curve(name, x, columns)))
    return found
