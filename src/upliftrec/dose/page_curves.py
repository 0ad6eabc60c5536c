"""Neighbours and facets as curves to show."""

import numpy as np

from upliftrec.dose.state import Shared
from upliftrec.dose.terms.facets import SLOTS, FacetSlots
from upliftrec.dose.terms.neighbours import REACH, Neighbours, by_place
from upliftrec.methods.curves import PastCurve

_MOST_SLOTS = 6


def curves(shared: Shared) -> list[PastCurve]:
    """One for each kind of neighbour and each facet, on each surface."""
    facets, surfaces, found = shared.catalog.facet_names, shared.surfaces, []
    places = [""] if surfaces is None else [f", {surfaces.name} {x}" for x in surfaces.names]
    for where, model in zip(places, shared.models, strict=True):
        for name, estimate in model.page.estimates.items() if model.page else ():
            assert model.page is not None
            error = np.linalg.norm(model.page.root[name], axis=1)
            logs = np.column_stack([estimate, error, model.page.weights.get(name, 0 * estimate)])
            if name == Neighbours.name:
                x, kinds = (
                    np.arange(1.0, REACH + 1),
                    zip(("category", *facets), by_place(logs), strict=True),
                )
                found += [
                    PastCurve.from_logs("neighbours", kind + where, "places above", x, *own.T)
                    for kind, own in kinds
                ]
            elif name == FacetSlots.name:
                x, tables = (
                    SLOTS[:_MOST_SLOTS] * 1.0,
                    logs.reshape(len(facets), -1, 3)[:, :_MOST_SLOTS],
                )
                found += [
                    PastCurve.from_logs("facets", facet + where, "slots in the list", x, *own.T)
                    for facet, own in zip(facets, tables, strict=True)
                ]
    return found
