"""The answers to "Can I trust it?", in words."""

import numpy as np

from upliftrec.methods.diagnosis import Finding
from upliftrec.reporting.facts import Facts
from upliftrec.stats.calibration import Calibration

_TOO_SMALL = "The log is too small to test the predictions on rows that were held out."


def cautions(facts: Facts) -> list[str]:
    """What must stand beside the decision."""
    trial = facts.policy_value.verdict.trial
    found = [*(trial.cautions if trial else ()), *facts.state.shared.notes]
    if not facts.has_candidates and facts.referee and facts.moves and not trial:
        found.append(
            f"This compares with {facts.policy_value.against}, which you may never have served. "
            "Add `candidates=` to compare with your own ranker."
        )
    findings = [*evidence(facts), *(facts.referee.traps if facts.referee else ())]
    return found + [x.brief or x.text for x in findings if x.status == "caution"]


def evidence(facts: Facts) -> list[Finding]:
    """Calibration, overlap, effective sample size and propensities."""
    calibrations = facts.diagnosis.calibrations
    found = [_calibration(name, x, facts.words.outcome) for name, x in calibrations.items()]
    found = found or [Finding("Calibration", "caution", _TOO_SMALL)]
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
    brief = f"Predicted {outcome} did not match the observed ones ({name.lower()})."
    return Finding("Calibration", "caution" if is_off else "passed", text, brief)


def _overlap(facts: Facts) -> Finding:
    comparable = facts.effects.supported[0].sum(1) > 1
    before, after = facts.policy_value.change.share @ comparable
    text = (
        f"{comparable.sum():,} of {len(comparable):,} categories were served at two or more shares "
        f"often enough to compare them. They fill {before:.0%} of {facts.policy_value.against}"
    )
    text += f", and {after:.0%} of the model's lists." if facts.moves else "."
    least = min(before, after)
    brief = f"The log is too thin to compare shares for {1 - least:.0%} of the slots."
    return Finding("Overlap", "passed" if least >= 0.8 else "caution", text, brief)
