"""What candidates are worth to a forecast: the model's predictions, corrected by held-out rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.lists import NO_ITEM, Candidates
from upliftrec.data.ragged import owners
from upliftrec.dose.diagnostics import CalibrationSlopes
from upliftrec.dose.method import Dose
from upliftrec.dose.preferences.scoring import predict, row_means
from upliftrec.dose.state import Shared, UserStates
from upliftrec.methods.change import Comparison

# How much a ranker's order adds to what we know, as a power of the rate that it borrows from us.
# The log cannot say, so it is taken to be as uncertain as it is large.
_ORDER = 0.35


class CandidateValues(NamedTuple):
    """Each row's expected outcome before the dose."""

    value: Floats
    rivals: list[Floats]
    """The same, one standard error away in each direction of doubt."""


def slant_terms(
    shared: Shared, people: UserStates, users: Ints, rows: Candidates, rate: Floats
) -> Floats:
    """What a prediction's error may go with: its size, the item's quality, the user's exposure."""
    vectors, group = shared.response.vectors, shared.whole_group(rows.categories.n_categories)
    quality = vectors[np.clip(rows.item, -1, len(vectors) - 1), 0, 0]
    exposure = row_means(np.sqrt(people.share[users]), rows.indptr, rows.categories, group)
    return np.column_stack([np.log(rate + 1e-30), quality, 2 * exposure])


def worth_of(dose: Dose, slant: CalibrationSlopes, lists: Comparison) -> CandidateValues:
    shared, users, pool, plan = dose.shared, lists.users, lists.pool, lists.plan
    if lists.valued:
        return CandidateValues(pool.score / max(pool.score.max(initial=0), 1e-300), [])
    group, owner = shared.whole_group(pool.categories.n_categories), owners(pool.indptr)
    own = predict(shared.response, dose.people.response, users, pool, group)
    first = lists.before[lists.before != NO_ITEM]

    def scaled(values: Floats) -> Floats:
        """Only ratios within a user are in question, so the first list keeps its worth."""
        have, want = (np.bincount(owner[first], x[first], len(users)) for x in (values, own))
        return values * (want / np.maximum(have, 1e-300))[owner]

    terms = slant_terms(shared, dose.people, users, pool, own)
    value, doubts = own * np.exp(terms @ slant.weights), list(np.exp(terms @ slant.root).T)
    if lists.ranked:
        order = predict(shared.response, dose.people.response, users, pool, group, True) ** _ORDER
        value, doubts = value * order, [*doubts, order]
    if lists.ranked and shared.ranker is not None:
        # The log has shown what this ranker's scores are worth, and what it misses.
        known = shared.ranker.scale.recognises(pool)[owner]
        theirs, more = (
            dose.values(users, pool, replace(plan, strength=strength))
            for strength in (1.0, 1.0 + slant.missed_error)
        )
        value, doubts = np.where(known, theirs, value), [*doubts, np.where(known, more / theirs, 1)]
    return CandidateValues(scaled(value), [scaled(value * doubt) for doubt in doubts])
