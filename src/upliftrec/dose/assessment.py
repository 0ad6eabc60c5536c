"""What a fitted `dose` model says of itself: its verdict on some lists, and its diagnosis."""

import numpy as np

from upliftrec.data.impressions import Impressions
from upliftrec.dose import verdict
from upliftrec.dose.diagnostics import Validation
from upliftrec.dose.forecast import forecast, own_lists
from upliftrec.dose.method import Dose
from upliftrec.dose.state import Shared
from upliftrec.methods.change import Comparison
from upliftrec.methods.diagnosis import Diagnosis, Finding
from upliftrec.methods.protocol import Judgement
from upliftrec.stats.calibration import Calibration

__all__ = ["diagnosis", "judge", "own_lists"]

_ROWS = 500_000


def judge(dose: Dose, lists: Comparison | None, against: str) -> Judgement | None:
    stored = dose.shared.diagnostics
    if stored is None:
        return None
    predicted = stored.forecast if lists is None else forecast(dose, stored.trials, lists)
    return Judgement(
        verdict.judge(dose.shared, stored.trials, predicted, against), predicted.change
    )


def diagnosis(dose: Dose, log: Impressions | None) -> Diagnosis:
    shared, curves = dose.shared, dose.shared.curves
    trials = None if shared.diagnostics is None else shared.diagnostics.trials
    has_dose = curves.slating.source != "none"
    calibrations = {"Held-out rows": trials.calibration} if trials and trials.calibration else {}
    calibrations |= {} if log is None else _calibration_on(dose, log)
    size = [_sample_size(dose.n_users, trials)] if has_dose and trials else []
    text = "This method compares each user with themselves, so it has no propensities to clip."
    return Diagnosis(
        unit="rows",
        counts=curves.rows[:, 1:],
        outcomes=curves.outcome[:, 1:],
        calibrations=calibrations,
        findings=(*size, Finding("Clipped propensities", "not needed", text)),
        traps=_traps(shared, trials) if trials and curves.checks else (),
        has_dose=has_dose,
        within_users=True,
        is_flat=not curves.acted_on.any(),
        is_randomised=curves.randomised,
        test_days=trials.test_days if trials else None,
    )


def _calibration_on(dose: Dose, log: Impressions) -> dict[str, Calibration]:
    """On the rows that are newer than the fit, or else on all. The key says which."""
    label = "Your log, which the fit may have seen"
    latest = dose.shared.reading.latest
    if log.time is not None and latest and (log.time > latest).any():
        label, log = "Rows newer than the fit", log.filter(log.time > latest)
    users = np.flatnonzero(np.diff(log.indptr))
    users = np.random.default_rng(0).permutation(users)
    users = users[: np.searchsorted(np.diff(log.indptr)[users].cumsum(), _ROWS) + 1]
    log = log.take_users(users)
    rows = slice(None) if log.viewed is None else log.viewed
    groups = dose.catalog.categories.regroup(dose.group, dose.shared.n_groups)
    outcome = dose.shared.reading.rows(log, groups, dose.shared.curves).outcome
    found = Calibration.of(dose.expected(users, log)[rows], outcome[rows], log.user[rows])
    return {} if found is None else {label: found}


def _sample_size(n_users: int, trials: Validation) -> Finding:
    users = round(trials.informative_users * n_users)
    text = (
        f"{trials.informative_rows / trials.rows:.0%} of rows can show an effect: their user saw "
        "that category at another share too, and responded to it at least once. As some users "
        f"give more than others, the {n_users:,} users count as about {users:,}."
    )
    return Finding("Effective sample size", "passed" if users >= 100 else "caution", text)


def _traps(shared: Shared, trials: Validation) -> tuple[Finding, ...]:
    return _reaction(shared), _viewed(shared, trials), _best_first(shared, trials), _mood(shared)


def _reaction(shared: Shared) -> Finding:
    name, check = (
        "Does the ranker react to clicks, or do interests drift?",
        shared.curves.checks["next_slate"],
    )
    sign = f"({abs(check.statistic):.1f} standard errors)"
    if check.fired:
        text = f"The share in a user's next slate predicts their clicks now {sign}. {check.remedy}"
        return Finding(name, "remedied", text)
    text = f"The share in a user's next slate does not predict their clicks now {sign}."
    return Finding(name, "passed", text)


def _viewed(shared: Shared, trials: Validation) -> Finding:
    name, check = "Are only viewed rows logged?", shared.curves.checks["slate_length"]
    sign = f" ({abs(check.statistic):.1f} standard errors)" if check.statistic else ""
    if check.fired:
        return Finding(
            name, "remedied", f"A slate's length depends on clicks{sign}. {check.remedy}"
        )
    if trials.has_viewed:
        return Finding(name, "passed", "The log marks viewed rows, so shares are as served.")
    return Finding(name, "passed", f"A slate's length does not depend on its clicks{sign}.")


def _best_first(shared: Shared, trials: Validation) -> Finding:
    name, check = "Is each category filled best first?", shared.curves.checks.get("best_first")
    position = "" if trials.has_position else " The log has no position, which would help."
    if check is None:
        text = f"The estimate is adjusted for the ranker's logged score.{position}"
        return Finding(name, "remedied", text)
    if check.fired:
        remedy = "Jitter settles it." if shared.curves.randomised else check.remedy
        text = f"Item quality falls as a share grows, which can pass for fatigue. {remedy}"
        return Finding(name, "remedied" if shared.curves.randomised else "caution", text + position)
    text = (
        "There is no direct check. A fall in overall item quality does not explain the curves, but "
        f"one in personal appeal would not show. Log the ranker's score to rule it out.{position}"
    )
    return Finding(name, "cannot be seen", text)


def _mood(shared: Shared) -> Finding:
    name, check = (
        "Does a visit's mood drive both shares and clicks?",
        shared.curves.checks.get("jitter"),
    )
    if check is None:
        text = (
            "No check can see this, and held-out users would confirm the false effect. "
            "Only jitter or an A/B test rules it out."
        )
        return Finding(name, "cannot be seen", text)
    lead = "Shares were randomised by jitter" + (
        ", which contradicts the rest." if check.fired else "."
    )
    return Finding(name, "remedied" if check.fired else "passed", f"{lead} {check.remedy}")
