"""The arms of a trial. `upliftrec --help` imports this module, so it imports nothing heavy.

The ladder is the same for every model and length of list, so a log can be read without the model
that served it. A user's arm follows from its order: changing it moves users in running trials.
"""

from typing import Literal, get_args

Arm = Literal[
    "ranker",
    "model",
    "model-with-suggested-curves",
    "model-max-50%-per-category",
    "model-max-30%-per-category",
    "model-max-20%-per-category",
    "model-max-10%-per-category",
]
ARMS: tuple[Arm, ...] = get_args(Arm)
RANKER, MODEL, SUGGESTED = ARMS[:3]
MOST_PERCENT = dict(zip(ARMS[3:], (50, 30, 20, 10), strict=True))
"""For the arms that spread a list out, how much of it one category may have."""

COLUMN = "trial"
OUTSIDE = "not-in-trial"
"""The cell of a user who is in no arm. Unlike an empty one, it survives any file format."""
NO_ARM, UNKNOWN_ARM = -1, -2
"""The codes of a row from outside the trial, and of one with some other name."""


def described(arm: Arm) -> str:
    """
    >>> described("model-max-20%-per-category")
    'the model with at most 20% of a list for one category'
    """
    if arm in MOST_PERCENT:
        return f"the model with at most {MOST_PERCENT[arm]}% of a list for one category"
    return "the model with the curves that the log suggests" if arm == SUGGESTED else f"the {arm}"
