"""Users' recent exposure and histories after some more rows: all that re-ranking needs."""

from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.catalog import Catalog
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged
from upliftrec.dose.recency import NO_TIMES, NO_TRACES, advance_traces
from upliftrec.dose.showings import ALL_VIEWED, NOBODY, advance_showings
from upliftrec.dose.slates import bounds, row_categories, slate_starts
from upliftrec.dose.state import Shared, UserStates


class Lately(NamedTuple):
    """User k is `users[k]` of the fit, and has row k of the tables."""

    users: Ints
    traces: Floats
    showings: Ragged
    history: Floats | None = None
    """None if the fit's stands."""

    @classmethod
    def of(
        cls, shared: Shared, people: UserStates, users: Ints, log: Impressions, catalog: Catalog
    ) -> Self:
        model, groups, shown, past = shared.clicks, shared.groups_of(catalog), people.showings, None
        if model.misses_interests and log.score is not None and people.history is not None:
            past, rows = (
                people.history.take(users, 0),
                shared.amounts.shrink(log) if shared.amounts else log,
            )
            model.baseline.advance(rows, groups, model.slates, past, is_recent=True)
        if model.memory is None or not model.remembers:
            return cls(users, NO_TRACES, NOBODY, past)
        clock, shown = model.memory.clock, NOBODY if shown is None else shown
        traces = people.traces if model.memory.bores else None
        traces, ends, values = _after(
            users, log.indptr, *slate_starts(log, model.slates), log.item, log.outcome,
            NO_TIMES if log.time is None else log.time,
            ALL_VIEWED if log.viewed is None else log.viewed,
            groups.set_of, groups.sets.indptr, groups.sets.values,
            NO_TRACES if traces is None else traces, clock.pace, clock.length,
            shown.indptr, shown.values,
        )  # fmt: skip
        return cls(users, traces, Ragged(ends, values), past)


@kernel
def _after(
    users: Ints, indptr: Ints, first: Bools, window: int, item: Ints, outcome: Floats, time: Floats,
    viewed: Bools, set_of: Ints, set_ptr: Ints, members: Ints, earlier: Floats,
    pace: tuple[float, float, float], length: int, shown_ptr: Ints, shown: Ints,
) -> tuple[Floats, Ints, Ints]:  # fmt: skip
    stop = bounds(first, window)[1]
    traces = np.empty((len(users) * (len(earlier) > 0), 2, earlier.shape[2]))
    for user in range(len(traces)):
        for k in range(2):
            for c in range(earlier.shape[2]):
                traces[user, k, c] = earlier[users[user], k, c]
    if len(traces):
        entry_ptr, category = row_categories(item, set_of, set_ptr, members)
        advance_traces(indptr, stop, entry_ptr, category, outcome, time, pace, length, traces)
    _, ends, values = advance_showings(indptr, stop, item, outcome, viewed, shown_ptr, shown, users)
    return traces, ends, values
