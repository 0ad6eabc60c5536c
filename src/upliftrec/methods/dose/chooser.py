"""What users choose to rate. In a rating log the choice is itself a sign of interest."""

from dataclasses import replace

import numpy as np

from upliftrec.backends.als import ALS, AlsFactors
from upliftrec.backends.protocol import Training
from upliftrec.core.arrays import Floats

# How many of a user's latest choices count again, and by how much. Short histories embed short.
_LATEST = {15: 0.5, 5: 1.0}


def fit_chooser(data: Training) -> AlsFactors:
    """Factorise who rated what. A user's likes, and with times their latest, count extra."""
    log = replace(data.log, outcome=np.ones(len(data.log), np.float32))
    chooser = ALS(factors=64, regularization=15, confidence=3).fit(replace(data, log=log))
    user = (chooser.user + chooser.embed(data.log.clicked())) / 4
    if log.time is not None:
        user += sum(part * chooser.embed(log.latest(k).clicked()) for k, part in _LATEST.items())
    return replace(chooser, user=user)


def combine(chosen: Floats, liked: Floats) -> Floats:
    """An item's worth, from the chances that a user would choose it and would then like it.

    Recommending an item does part of the choosing for the user, so that chance counts by its root.
    """
    return np.sqrt(np.clip(chosen, 5e-4, 1)) * liked
