"""What a fitted `dose` model says of itself: its verdict on some lists, and its diagnosis."""

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.impressions import Impressions
from upliftrec.dose import wording
from upliftrec.dose.forecast import Forecast, forecast
from upliftrec.dose.preferences.users import LEVEL
from upliftrec.dose.state import Shared, UserStates, Validation
from upliftrec.dose.surfaces import UNKNOWN
from upliftrec.methods.change import Change, Comparison
from upliftrec.methods.diagnosis import Diagnosis, Finding
from upliftrec.methods.protocol import Judgement
from upliftrec.ranking.parts import by_key
from upliftrec.stats.calibration import Calibration

_ROWS = 500_000


def judge(
    shared: Shared, people: UserStates, lists: Comparison, surface: Ints, against: str
) -> Judgement:
    """`surface` is each list's."""
    people, parts, sizes = people.take(lists.users), [], []
    context = lists.pool.context
    clicks = np.ones(len(surface)) if context is None else shared.clicks.in_context(context)
    for k, some in by_key(surface):
        own = (
            (people, lists)
            if isinstance(some, slice)
            else (people.take(some), lists.of_lists(some))
        )
        parts.append(forecast(shared.on(k), *own))
        sizes.append(clicks[some].sum())
    verdict = wording.verdict(shared, Forecast.mean(parts, sizes), against, UNKNOWN in surface)
    interest = people.response.interest[:, LEVEL]
    return Judgement(verdict, Change.of(lists, shared.group, people.share, interest))


def diagnosis(shared: Shared, people: UserStates, log: Impressions | None) -> Diagnosis:
    model, validation = shared.clicks, shared.validation
    has_dose = model.slates.source != "none"
    calibrations = (
        {"Held-out rows": validation.calibration} if validation and validation.calibration else {}
    )
    calibrations |= {} if log is None else _calibration_on(shared, people, log)
    size = [_sample_size(validation)] if has_dose and validation else []
    if "not converged" in model.findings:
        text = "A fit did not converge, so the model may miss effects that are there."
        size.append(Finding("Convergence", "caution", text))
    established = {
        "shares": any(x.curves.segments.any() for x in shared.models),
        "crowding": any(x.crowds for x in shared.models),
        "missed interests": "missed interests" in model.findings,
        "age": shared.missed.ageing is not None,
        "drift": shared.missed.drift is not None,
    }
    return Diagnosis(
        unit="rows",
        counts=model.support.rows[:, 1:],
        outcomes=model.support.outcome[:, 1:],
        calibrations=calibrations,
        findings=tuple(size),
        traps=wording.checks(shared),
        has_dose=has_dose,
        within_users=True,
        is_flat=model.is_flat,
        is_randomised=wording.is_randomised(model),
        test_days=validation.test_days if validation else None,
        suggests_a_rise="rise" in model.findings,
        lacks_empty_lists=model.totals is not None and model.totals.clicked_only,
        differs_by=shared.surfaces.name if shared.surfaces else None,
        acts_on=tuple(name for name, holds in established.items() if holds),
    )


def _calibration_on(shared: Shared, people: UserStates, log: Impressions) -> dict[str, Calibration]:
    """On the rows that are newer than the fit, or else on all. The key says which."""
    label = "Your log, which the fit may have seen"
    latest = shared.weights.latest
    if log.time is not None and latest and (log.time > latest).any():
        label, log = "Rows newer than the fit", log.filter(log.time > latest)
    users = np.flatnonzero(np.diff(log.indptr))
    users = np.random.default_rng(0).permutation(users)
    users = users[: np.searchsorted(np.diff(log.indptr)[users].cumsum(), _ROWS) + 1]
    log = log.take_users(users)
    rows = slice(None) if log.viewed is None else log.viewed
    groups = shared.catalog.categories.regroup(shared.group, shared.n_groups)
    outcome = shared.weights.rows(log, groups, shared.catalog.facets, shared.clicks).outcome
    found = Calibration.of(shared.expected(people, users, log)[rows], outcome[rows], log.user[rows])
    return {} if found is None else {label: found}


def _sample_size(validation: Validation) -> Finding:
    name, n_users, part = "Effective sample size", validation.n_users, validation.informative_users
    telling = validation.informative_rows / validation.rows
    text = (
        f"{telling:.0%} of the log's rows were used and can show an effect: their user also saw "
        "that category at another share, and responded to it. As some users give more than others,"
    )
    if not n_users:  # The shared part of a Spark folder of format 1 does not say.
        return Finding(name, "cannot be seen", f"{text} they count as {part:.0%} of their number.")
    users = round(part * n_users)
    text += f" the {n_users:,} users count as about {users:,}."
    brief = f"Any effect rests on the equal of only {users:,} users."
    return Finding(name, "passed" if users >= 100 else "caution", text, brief)
