"""The curves that a log suggests but cannot establish, such as a rise. A trial can try them."""

from dataclasses import replace

from upliftrec._native.arrays import Floats
from upliftrec.dose.forecast import level_with
from upliftrec.dose.state import Shared


def acting_on_suggestion(shared: Shared) -> Shared:
    """With the suggested curves in full, in place of the part that is established."""
    model = shared.clicks
    curves = replace(model.curves, acted_on=level_with(model, suggestion(shared)), by_segment=None)
    return replace(shared, clicks=replace(model, curves=curves))


def suggestion(shared: Shared) -> Floats:
    """The curves that a trial confirmed, or else the best estimate."""
    if shared.confirmed is not None:
        return shared.confirmed
    return next(iter(shared.clicks.curves.estimates.values()))
