"""What a ranker's choice of the best items may fake, where its score is not in the log."""

import numpy as np

from upliftrec.dose.regression import Fit
from upliftrec.dose.terms.averages import Item
from upliftrec.dose.terms.base import WITHIN, Specification
from upliftrec.dose.terms.neighbours import Neighbours
from upliftrec.dose.terms.place import Position, RankInCategory
from upliftrec.dose.terms.score import Score
from upliftrec.dose.terms.share import SHAPES, WIDTH, Share

# Overall appeal is taken to be at least a quarter of what a ranker sorts by. With the position,
# which is the ranker's own order, at least half of it is seen.
_UNSEEN_OVER_SEEN = {False: 3, True: 1}


def faked_fatigue(spec: Specification, within: Fit) -> float:
    """The slope that filling a category best first may fake, in a log without a score.

    If adjusting for the items' overall appeal and their position takes away some of the fatigue,
    their unseen personal appeal is taken to account for more (Oster 2019).
    """
    if Score.name in spec:
        return 0.0
    line = np.tile(SHAPES[:, 0], len(spec.priors[Share.name]) // WIDTH)
    seen = Item.name, Position.name, RankInCategory.name
    # Left free, neighbours would stand in for the rank in the category, and hide what it moves.
    held = spec.split(within.weights, {Neighbours.name} & spec.spans.keys())
    likelihood = within.likelihood.holding(spec.join(held))
    plain, adjusted = (
        spec.likelihood(likelihood, Share.name, spec.names(WITHIN, but)).multiple_of(line)
        for but in ((*seen, *held), held)
    )
    moved = min(plain.value - adjusted.value + adjusted.error, 0.0)  # Beyond chance.
    return moved * _UNSEEN_OVER_SEEN[Position.name in spec]
