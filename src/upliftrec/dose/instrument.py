"""What the jitter coin says of the curves. Nothing unseen can confound a coin."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats
from upliftrec.data.impressions import Impressions
from upliftrec.dose.likelihood import Likelihood
from upliftrec.dose.slates import Slates
from upliftrec.ranking.knots import KNOTS, STEPS, nearest_knot


def coin_evidence(
    log: Impressions, slates: Slates, usable: Bools, usual_rate: Floats, place: Floats
) -> Likelihood:
    """Compare the marked rows, which either side of the coin would have shown, between the sides.

    `usual_rate` (categories by knots) is read at the share before the coin, so that both sides
    are measured against the same yardstick. `place` is each row's multiplier, averaging 1.
    """
    from scipy.sparse import csr_array

    assert log.jitter is not None
    rows = np.flatnonzero((log.jitter != 0) & usable)
    entry = slates.categories.indptr[rows]
    category, share = slates.categories.values[entry], slates.share[entry]
    moved = log.jitter[rows] / slates.length[rows]
    expected = usual_rate[category, nearest_knot(share - moved)] * place[rows]

    def hats(at: Floats) -> Floats:
        return np.maximum(1 - np.abs(np.clip(at, 0, 1)[:, None] * STEPS - np.arange(KNOTS)), 0)

    size = slates.n_categories * KNOTS
    contrast = csr_array(
        (
            (hats(share) - hats(share - 2 * moved)).ravel() / 2,
            (category[:, None] * KNOTS + np.arange(KNOTS)).ravel(),
            np.arange(len(rows) + 1) * KNOTS,
        ),
        shape=(len(rows), size),
    )
    contrast.eliminate_zeros()
    residuals = (log.outcome[rows] - expected, (log.user[rows], np.arange(len(rows))))
    by_user = csr_array(residuals, shape=(log.n_users, len(rows))) @ contrast
    information = contrast.T @ contrast.multiply(expected[:, None])
    return Likelihood(by_user.sum(0), information.toarray(), (by_user.T @ by_user).toarray())
