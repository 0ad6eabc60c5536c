"""Jitter as an instrument for the share. Nothing unseen can confound a coin."""

import numpy as np

from upliftrec.dose.layout import Weights
from upliftrec.dose.regression import Design
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.base import Specification
from upliftrec.dose.terms.share import Share


def instrument_design(spec: Specification, weights: Weights, rows: SlateRows) -> Design:
    """Compare the marked rows of each slate: those that gained a slot, and those that lost one.

    The offset is the same on either side of the coin, so it can be wrong without causing bias.
    The coefficients are those of `Share`.
    """
    log, slates, term = rows.log, rows.slates, spec[Share.name]
    assert log.jitter is not None and isinstance(term, Share)
    mark = slates.per_entry(log.jitter)
    other = np.maximum(slates.slots - 2 * mark, 1)
    share = np.minimum(other / slates.per_entry(slates.length), 1).astype(np.float32)
    columns = [
        *((at, x / 2) for at, x in term.at(rows, slates.share, rows.log_slots)),
        *((at, -x / 2) for at, x in term.at(rows, share, np.log(other))),
    ]
    half_difference = slates.per_row(sum(weights[Share.name][at] * x for at, x in columns))  # type: ignore[arg-type]
    offset = spec.log_weight(rows, weights) - half_difference
    keep = (log.jitter != 0) & rows.counted
    entries = slates.categories.indptr
    return Design.of(columns, log.outcome, keep, log.indptr, slates.indptr, entries, offset)
