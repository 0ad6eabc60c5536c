"""The curves that a log suggests but cannot establish, such as a rise. A trial can try them."""

from dataclasses import replace

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.forecast import level_with
from upliftrec.dose.state import Shared


def acting_on_suggestion(shared: Shared) -> Shared:
    """With the suggested curves in full, in place of the part that is established."""
    model = shared.clicks
    curves = replace(model.curves, acted_on=level_with(model, _suggestion(shared)), by_segment=None)
    return replace(shared, clicks=replace(model, curves=curves))


def with_confirmed(shared: Shared, earlier: Shared, category: Ints) -> Shared:
    """`shared`, which now suggests what `earlier` did. `category` is each one's code there, or -1.

    Lists that act on a rise leave little trace of it in their own log, so a later fit could not
    find it again. Established fatigue is not held still in this way, as every fit finds it anew.
    """
    findings = set(earlier.clicks.findings) & {"fatigue", "rise", "no mood", "confirmed"}
    if earlier.confirmed is None and findings == {"fatigue"}:
        return shared
    theirs = _suggestion(earlier)
    own = theirs[np.append(earlier.group, -1)[category]]
    curves = np.zeros((shared.n_groups, theirs.shape[1]))
    np.add.at(curves, shared.group, own / np.bincount(shared.group)[shared.group, None])
    return replace(shared, confirmed=np.vstack([curves, theirs[-1]]))


def _suggestion(shared: Shared) -> Floats:
    if shared.confirmed is not None:
        return shared.confirmed
    return next(iter(shared.clicks.curves.estimates.values()))
