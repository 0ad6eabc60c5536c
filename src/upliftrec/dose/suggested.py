"""The curves that a log suggests but cannot establish, such as a rise. A trial can try them."""

from dataclasses import replace

from upliftrec._native.arrays import Floats
from upliftrec.data.arms import ARMS, SUGGESTED
from upliftrec.data.impressions import Impressions
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.forecast import level_with
from upliftrec.dose.state import Shared


def acting_on_suggestion(shared: Shared) -> Shared:
    """With the suggested curves in full, in place of the part that is established."""

    def acting(model: ClickModel) -> ClickModel:
        acted_on = level_with(model, suggestion(replace(shared, clicks=model)))
        return replace(model, curves=replace(model.curves, acted_on=acted_on, by_segment=None))

    return shared.with_models(acting)


def suggestion(shared: Shared) -> Floats:
    """The curves that a trial tried, or else the best estimate."""
    if shared.confirmed is not None:
        return shared.confirmed
    return next(iter(shared.clicks.curves.estimates.values()))


def shows_what_was_tried(log: Impressions) -> bool:
    """Whether a trial tried suggested curves, and the other rows are enough to estimate them again.

    A trial vouches only for the curves that it served. Its own rows may come from another ranker,
    and suggest far steeper ones.
    """
    if log.trial is None:
        return False
    clicked = log.trial[log.outcome > 0]
    return bool((clicked < 0).sum() >= (clicked == ARMS.index(SUGGESTED)).sum() > 0)


def outside_trial(log: Impressions) -> Impressions:
    assert log.trial is not None
    return log.filter(log.trial < 0)
