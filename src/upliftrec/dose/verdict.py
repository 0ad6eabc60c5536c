"""What a fit found, and the verdict, in words."""

from dataclasses import replace

from upliftrec.data.impressions import Kind
from upliftrec.dose.curves import Curves
from upliftrec.dose.diagnostics import Forecast, Validation
from upliftrec.dose.state import Shared
from upliftrec.methods.verdict import Verdict


def judge(shared: Shared, trials: Validation, forecast: Forecast, against: str) -> Verdict:
    """`against` names the lists that would be replaced, such as "the backend's top 10"."""
    curves, gain = shared.curves, forecast.gain
    moves = forecast.change.mean_replaced > 0 or gain.high > gain.low
    verdict = Verdict(
        "no evidence",
        "",
        gain,
        forecast.checks,
        _assumptions(shared, trials, forecast),
        trials.spread,
    )
    obstacle = _obstacle(curves, shared.settings.significance)
    # Interests that a logged ranker misses can be measured even where the dose cannot.
    by_interests = (
        moves and forecast.borrowed and shared.ranker is not None and not curves.acted_on.any()
    )
    if obstacle and not by_interests:
        return Verdict("not identifiable", obstacle, spread=trials.spread)
    flat = "" if curves.acted_on.any() else "The log shows no clear effect of a category's share. "
    if not moves:
        reason = f"{flat}No list would differ from {against}."
        return replace(verdict, reason=reason, assumptions=())

    outcome = "Clicks are" if shared.response.bounded else "The reward is"
    predicted = f"{flat}{outcome} predicted to change by {gain} against {against}"
    if gain.high < 0:
        return replace(verdict, reason=f"{predicted}, which is a loss. --strength 0 avoids it.")
    if gain.low <= 0:
        return replace(verdict, reason=f"{predicted}, which cannot be told from no gain.")
    for name, check in forecast.checks.items():
        if check.value <= 0 and check.high < gain.value:
            return replace(verdict, reason=f"{predicted}, but the {name} give {check}.")
    return replace(verdict, kind="gain", reason=f"{predicted}.")


def _obstacle(curves: Curves, significance: float) -> str:
    """Why this log cannot show the effect of a share, if it cannot."""
    if curves.slating.source == "none":
        return (
            "The log does not say which items were served together, so no share can be measured. "
            "Log every item served, with a slate_id or a timestamp."
        )
    if not curves.acted_on.any() and (curves.highest <= curves.lowest).all():
        return (
            "No category was served at two different shares often enough to compare them. "
            "Log more, or vary the shares with --jitter."
        )
    if curves.randomised:
        return ""
    if curves.doubt:
        return (
            "The ranker seems to fill each category with its best items first, which looks just "
            "like fatigue. Log its score, or randomise shares with --jitter."
        )
    reaction = curves.checks.get("next_slate")
    seems_real = min(curves.overall_p, curves.differences_p) < significance
    if reaction is not None and reaction.fired and seems_real and not curves.acted_on.any():
        return (
            "Shares seem to matter, but the ranker reacts to clicks or interests drift, and the "
            "fits that allow for each do not agree. Randomise shares with --jitter."
        )
    return ""


def _assumptions(shared: Shared, trials: Validation, forecast: Forecast) -> tuple[str, ...]:
    curves, found = shared.curves, []
    if not curves.randomised:
        found.append(
            "Nothing that the log leaves out, such as a visit's mood, moved both a user's shares "
            "and their clicks. No check can see this, and only jitter or an A/B test rules it out."
        )
        if not len(curves.place.score_knots):
            found.append(
                "The ranker did not fill each category with the user's best items first, which "
                "would pass for fatigue. Logging its score removes this assumption."
            )
        if not trials.has_position:
            found.append(
                "A category's place on the page did not depend on its share. Logging position "
                "removes this assumption."
            )
        if curves.slating.source == "windows":
            found.append("Trailing windows of rows stand in well enough for what was on the page.")
    if forecast.unsupported > 0.05 and curves.acted_on.any():
        found.append(
            f"The curves carry on smoothly where the log is thin. {forecast.unsupported:.0%} of "
            "the slots compared are at larger shares than it supports."
        )
    if forecast.borrowed:
        found.append(
            "Your ranker's lower candidates are worth about what this model makes of them. If "
            "its scores are expected values, `--score-kind value` removes this assumption."
        )
    return tuple(found)


_SOURCES = {
    "timestamps": "Rows that share a timestamp were taken as one slate.",
    "visits": "Each visit was taken as one slate, as nearly all have the same length.",
    "windows": (
        "Slates could not be recovered, so shares come from trailing windows of {window} rows, "
        "which understates effects. Log a slate_id to do better."
    ),
}
_FINDINGS = {
    "slate_length": "A slate's length depends on its clicks, as when only viewed rows are logged.",
    "viewed_depth": "How far a slate is viewed depends on its clicks.",
    "next_slate": (
        "The share in a user's next slate predicts their clicks, so the ranker reacts to clicks "
        "or interests drift."
    ),
    "best_first": "Item quality falls as a category's share grows, which can pass for fatigue.",
    "jitter": "The jitter coin contradicts the effect seen in the rest of the log.",
}


def describe(curves: Curves, kind: Kind, n_categories: int, ranker_misses: bool) -> tuple[str, ...]:
    notes = []
    if n_categories > len(curves.average):
        notes.append(f"The {n_categories} categories were put in {len(curves.average)} groups.")
    if curves.slating.source == "none":
        cause = (
            "users chose what to rate" if kind == "rating" else "it has no usable slates or times"
        )
        notes.append(
            f"This log has no dose, because {cause}. Curves are flat; interests still count."
        )
    else:
        if curves.slating.source in _SOURCES:
            notes.append(_SOURCES[curves.slating.source].format(window=curves.slating.window))
        notes += [f"{_FINDINGS[name]} {c.remedy}" for name, c in curves.checks.items() if c.fired]
        if not curves.acted_on.any():
            notes.append("No effect of a category's share was established, so curves are flat.")
    if ranker_misses:
        notes.append("The logged score misses some interests, and rerank corrects for them.")
    return tuple(notes)
