"""What the person who fitted `dose` should be told."""

from upliftrec.core.impressions import Kind
from upliftrec.effects.dose.curves import Curves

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
