"""End a fit with its diagnostics and its verdict, from a bounded sample of users."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import map_threads
from upliftrec.data.impressions import Impressions
from upliftrec.dose import validation as trials
from upliftrec.dose.diagnostics import Diagnostics, Validation
from upliftrec.dose.forecast import forecast, own_lists
from upliftrec.dose.method import Dose
from upliftrec.dose.preferences.users import Users
from upliftrec.dose.slates import find_slates
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.study import SampleFit
from upliftrec.dose.verdict import judge
from upliftrec.methods.change import Comparison
from upliftrec.progress import report_progress
from upliftrec.ranking.plan import Plan

AGAINST_BACKEND = "the backend's top {n}"
_ROWS, _USERS, _FEWEST_USERS = 120_000, 2000, 200


def diagnose(
    shared: Shared, study: SampleFit, sample: Impressions, band: Ints, usual_rate: Floats, seed: int
) -> Shared:
    """`shared` with diagnostics, and the verdict as its last note. `band` is as in `Users`."""
    users = _some_users(sample, seed)
    log, curves, groups = sample.take_users(users), shared.curves, study.recipe.groups
    blank = shared.population().take(np.zeros(len(users), int))
    blank = replace(blank, response=Users.unseen(shared.response.prior, len(users), band[users]))
    slates = find_slates(log, groups, curves.slating)

    def lists() -> tuple[Dose, Comparison]:
        people = shared.fold_in(log, blank, shared.catalog)
        dose = Dose(shared, UserStates.join([people, shared.population()]))
        return dose, own_lists(dose, np.arange(len(users)), shared.catalog, log.clicked(), Plan())

    parts = trials.partitions(log, slates, seed) if curves.acted_on.any() else {}
    coin = usual_rate if curves.randomised else None
    jobs: list[Callable[[], Any]] = [
        lists,
        partial(trials.calibrate, shared, blank, log, groups, seed),
        *(partial(trials.replicate, study, log, rows, coin) for rows in parts.values()),
    ]
    with report_progress(None):
        (dose, compared), (calibration, slant), *found = map_threads(lambda job: job(), jobs)
    tried = Validation(
        calibration,
        slant,
        {name: x for name, x in zip(parts, found, strict=True) if x is not None},
        0 if log.position is None else int(log.position.min()),
        log.position is not None,
        log.viewed is not None,
        *trials.spread_in_a_test(log),
        len(log),
        *trials.informative(log, slates, groups),
    )
    return _with_verdict(dose, tried, compared, shared.notes)


def diagnose_backend(dose: Dose, log: Impressions, seed: int) -> Dose:
    """Judge the model against the backend that it has just been given."""
    shared, users = dose.shared, _some_users(log, seed)
    assert shared.diagnostics is not None
    with report_progress(None):
        lists = own_lists(dose, users, shared.catalog, log.take_users(users).clicked(), Plan())
    shared = _with_verdict(dose, shared.diagnostics.trials, lists, shared.notes[:-1])
    return replace(dose, shared=shared)


def _with_verdict(
    dose: Dose, tried: Validation, lists: Comparison, notes: tuple[str, ...]
) -> Shared:
    predicted = forecast(dose, tried, lists)
    verdict = judge(dose.shared, tried, predicted, AGAINST_BACKEND.format(n=lists.plan.n))
    diagnostics = Diagnostics(tried, predicted)
    return replace(dose.shared, diagnostics=diagnostics, notes=(*notes, str(verdict)))


def _some_users(log: Impressions, seed: int) -> Ints:
    sizes = np.diff(log.indptr)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))[:_USERS]
    return np.sort(order[: max(np.searchsorted(sizes[order].cumsum(), _ROWS), _FEWEST_USERS)])
