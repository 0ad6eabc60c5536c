"""The answers to "Can I trust it?", in words."""

from typing import Literal, NamedTuple

import numpy as np

from upliftrec.dose.diagnostics import Validation
from upliftrec.dose.state import Shared
from upliftrec.paper import diagnostics
from upliftrec.paper.method import PaperMethod
from upliftrec.reporting.facts import Facts
from upliftrec.stats.calibration import Calibration

Status = Literal["passed", "remedied", "caution", "cannot be seen", "not needed"]


class Finding(NamedTuple):
    name: str
    status: Status
    text: str


def evidence(facts: Facts) -> list[Finding]:
    """Calibration, overlap, effective sample size and propensities."""
    found = [_calibration(name, x, facts.words.outcome) for name, x in facts.calibrations.items()]
    found = found or [Finding("Calibration", "caution", "The log is too small to hold rows out.")]
    method, referee = facts.state.method, facts.policy_value.referee
    if facts.has_dose:
        found.append(_overlap(facts))
    if isinstance(method, PaperMethod):
        return found + _weights(method)
    if facts.has_dose and referee is not None and referee.shared.diagnostics is not None:
        found.append(_sample_size(facts, referee.shared.diagnostics.trials))
    text = "This method compares each user with themselves, so it has no propensities to clip."
    return [*found, Finding("Clipped propensities", "not needed", text)]


def traps(facts: Facts) -> list[Finding]:
    """Each way in which a log can fake an effect. Empty where no check could run."""
    referee = facts.policy_value.referee
    if referee is None or referee.shared.diagnostics is None or not referee.shared.curves.checks:
        return []
    shared, trials = referee.shared, referee.shared.diagnostics.trials
    return [_reaction(shared), _viewed(shared, trials), _best_first(shared, trials), _mood(shared)]


def _calibration(name: str, found: Calibration, outcome: str) -> Finding:
    noise = np.linalg.norm(found.error * found.rows) / max(
        float(found.predicted @ found.rows), 1e-300
    )
    is_off = abs(found.ratio - 1) > 0.1 + 2 * noise
    is_off |= abs(found.slope - 1) > 0.2 + 2 * found.slope_error
    text = (
        f"{name}: over {found.rows.sum():,} predictions, the observed {outcome} came to "
        f"{found.ratio:.0%} of the predicted. Differences between predictions showed up at "
        f"{found.slope:.0%} of their size (± {1.96 * found.slope_error:.0%})."
    )
    return Finding("Calibration", "caution" if is_off else "passed", text)


def _overlap(facts: Facts) -> Finding:
    comparable = facts.effects.supported[0].sum(1) > 1
    logged, listed = (
        facts.effects.current_share[0] @ comparable,
        facts.policy_value.change.share[1] @ comparable,
    )
    text = (
        f"{comparable.sum():,} of {len(comparable):,} categories were served at two or more shares "
        f"often enough to compare them. They hold {logged:.0%} of the log, and {listed:.0%} of the "
        "new lists."
    )
    return Finding("Overlap", "passed" if min(logged, listed) >= 0.8 else "caution", text)


def _sample_size(facts: Facts, trials: Validation) -> Finding:
    n_users = len(facts.state.users.ids)
    users = round(trials.informative_users * n_users)
    text = (
        f"{trials.informative_rows / trials.rows:.0%} of rows can show an effect: their user saw "
        "that category at another share too, and responded to it at least once. As some users "
        f"give more than others, the {n_users:,} users count as about {users:,}."
    )
    return Finding("Effective sample size", "passed" if users >= 100 else "caution", text)


def _weights(method: PaperMethod) -> list[Finding]:
    sizes = method.curves.size[:-1][method.curves.size[:-1] > 0]
    typical = float(np.median(sizes)) if len(sizes) else 0.0
    text = (
        f"Weighting leaves the {len(method.pool.user):,} samples worth "
        f"{diagnostics.effective_share(method):.0%} of their number. A typical point of one "
        f"user's curve rests on the equal of {typical:.0f}."
    )
    size = Finding("Effective sample size", "passed" if typical >= 30 else "caution", text)
    name, clipped = "Clipped propensities", diagnostics.clipped(method)
    if clipped is None:
        return [size, Finding(name, "not needed", "Samples are not weighted in this fit.")]
    text = (
        f"{clipped:.1%} of propensities are at the floor of {method.settings.propensity_floor:g}."
    )
    return [size, Finding(name, "passed" if clipped <= 0.05 else "caution", text)]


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
