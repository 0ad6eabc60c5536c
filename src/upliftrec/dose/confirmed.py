"""Keep the effects that a trial confirmed, through fits on logs that cannot show them.

Lists that act on an effect vary too little to reveal it again. A fit on their log alone would give
the gain up, and find it anew only once the ranker's lists were back.
"""

from dataclasses import replace

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.arms import SUGGESTED, Arm
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.forecast import level_with
from upliftrec.dose.layout import Weights
from upliftrec.dose.state import Shared
from upliftrec.dose.suggested import suggestion
from upliftrec.dose.surfaces import UNKNOWN

_NOTE = (
    "This log shows less than half of the effect that the trial confirmed, as a log of the model's "
    "own lists often does. The earlier model's estimate is kept."
)


def keeping(shared: Shared, earlier: Shared, category: Ints, arm: Arm) -> Shared:
    """`shared`, with what `arm` acted on in `earlier`, where `category` is each one's code."""
    model = shared.clicks
    if not {"overruled", "fading"}.isdisjoint(model.findings):
        return shared  # Jitter or the latest days speak against the effect, and are newer.

    def recoded(curves: Floats) -> Floats:
        own = curves[np.append(earlier.group, -1)[category]]
        mean = np.zeros((shared.n_groups, curves.shape[1]))
        np.add.at(mean, shared.group, own / np.bincount(shared.group)[shared.group, None])
        return np.vstack([mean, curves[-1]])

    # Of effects that differed by surface, only the mildest is known to hold on all of this log's.
    earlier = earlier.on(UNKNOWN)
    if arm == SUGGESTED:
        shared = replace(shared, confirmed=recoded(suggestion(earlier)))
    theirs = earlier.clicks
    curves = recoded(theirs.curves.acted_on)
    same_facets = shared.catalog.facet_names == earlier.catalog.facet_names
    alike = theirs.page_weights if same_facets else {}
    kept = shared.with_models(
        lambda x: _with_page(_with_crowding(_with_curves(x, curves), theirs), alike)
    )
    if all(new is old for new, old in zip(kept.models, shared.models, strict=True)):
        return shared
    return replace(kept, notes=(_NOTE, *shared.notes))


def _with_curves(model: ClickModel, curves: Floats) -> ClickModel:
    own, theirs = (x @ model.curves.knots[1:].T for x in (model.curves.acted_on, curves))
    if not _has_faded(own - own[:, :1], theirs - theirs[:, :1]):
        return model
    acted_on = level_with(model, curves)
    return replace(model, curves=replace(model.curves, acted_on=acted_on, by_segment=None))


def _with_crowding(model: ClickModel, earlier: ClickModel) -> ClickModel:
    own, theirs = model.totals, earlier.totals
    if own is None or theirs is None or own.crowding.shape != theirs.crowding.shape:
        return model
    if not _has_faded(own.long_run, theirs.long_run):
        return model
    totals = replace(own, crowding=theirs.crowding, root=theirs.root, later=theirs.later)
    return replace(model, totals=totals)


def _with_page(model: ClickModel, earlier: Weights) -> ClickModel:
    if model.page is None:
        return model
    own, kept = model.page.weights, {}
    for name, then in earlier.items():
        if name in model.spec and _has_faded(own.get(name, 0 * then), then):
            kept[name] = then
    return replace(model, page=replace(model.page, weights=own | kept)) if kept else model


def _has_faded(now: Floats, then: Floats) -> bool:
    """Whether under half of an effect is left."""
    return bool(np.vdot(now, then) < np.vdot(then, then) / 2 - 1e-9)
