"""The answers to "Can I trust it?", in words."""

import numpy as np

from upliftrec.methods.diagnosis import Finding
from upliftrec.reporting.facts import Facts
from upliftrec.stats.calibration import Calibration


def evidence(facts: Facts) -> list[Finding]:
    """Calibration, overlap, effective sample size and propensities."""
    calibrations = facts.diagnosis.calibrations
    found = [_calibration(name, x, facts.words.outcome) for name, x in calibrations.items()]
    found = found or [Finding("Calibration", "caution", "The log is too small to hold rows out.")]
    if facts.diagnosis.has_dose:
        found.append(_overlap(facts))
    return [*found, *facts.diagnosis.findings]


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
