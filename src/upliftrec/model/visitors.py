"""Drop what a fit learned of each anonymous visitor, who will never be recognised again."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from upliftrec.backends.ease import ItemWeights
from upliftrec.backends.factors import Factors
from upliftrec.backends.frozen import Frozen
from upliftrec.backends.protocol import Scorer
from upliftrec.data.ragged import Ragged, gather
from upliftrec.methods.protocol import Method
from upliftrec.paper import PaperMethod


def without_visitors(method: Any, n_users: int) -> Method:
    """The method with only its first `n_users` users. Their results and user -1's stay the same."""
    kept = np.r_[:n_users, -1]
    parts = {x.name: getattr(method, x.name) for x in fields(method)}
    scorers = {name: x for name, x in parts.items() if isinstance(x, Scorer)}
    # One scorer in two fields stays one.
    cut = {id(x): _first_users(x, n_users) for x in scorers.values()}
    if isinstance(method, PaperMethod):
        method = replace(
            method,
            curves=method.curves.take(kept),
            logged_share=method.logged_share[kept],
            clicked=method.clicked.take(kept[:-1]),
        )
    else:  # Without its scorers, it can be divided by user.
        method = replace(method, **dict.fromkeys(scorers))
        method = method.with_user_rows(method.user_rows.take(kept))
    return replace(method, **{name: cut[id(x)] for name, x in scorers.items()})


def _first_users(scorer: Scorer, count: int) -> Scorer:
    if isinstance(scorer, Factors):
        # With no users, one row is still there for -1 to index.
        user = scorer.rows(np.arange(count) if count else np.array([-1]))
        return replace(scorer, user=user, population=scorer.average_user)
    if isinstance(scorer, ItemWeights):
        return replace(scorer, clicked=scorer.clicked.take(np.arange(count)))
    if isinstance(scorer, Frozen):
        indptr, flat = gather(scorer.items.indptr, np.r_[:count, len(scorer.items) - 1])
        return replace(
            scorer,
            items=Ragged(indptr, scorer.items.values[flat]),
            scores=scorer.scores[flat],
            user=None if scorer.user is None else scorer.user[:count].copy(),
        )
    return scorer  # The others hold nothing for each user.
