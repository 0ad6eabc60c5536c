"""What users choose to rate. In a rating log the choice is itself a sign of interest."""

from dataclasses import replace

import numpy as np

from upliftrec.backends.als import ALS, AlsFactors
from upliftrec.backends.protocol import Training
from upliftrec.core.arrays import Floats

_LATEST = 15


def fit_chooser(data: Training) -> AlsFactors:
    """Factorise who rated what, liked or not. With times, a user's latest choices count extra."""
    log = replace(data.log, outcome=np.ones(len(data.log), np.float32))
    chooser = ALS(factors=64, regularization=30, confidence=5).fit(replace(data, log=log))
    if log.time is None:
        return chooser
    latest = log.filter(log.indptr[log.user + 1] - np.arange(len(log)) <= _LATEST)
    return replace(chooser, user=(chooser.user + chooser.embed(latest.clicked())) / 2)


def combine(chosen: Floats, liked: Floats) -> Floats:
    """An item's worth, from the chances that a user would choose it and would then like it.

    Recommending an item does part of the choosing for the user, so that chance counts by its root.
    """
    return np.sqrt(np.clip(chosen, 1e-3, 1)) * liked
