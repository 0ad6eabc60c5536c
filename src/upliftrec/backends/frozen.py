"""Keep any scorer's results as plain arrays, so that a model file needs neither pickle nor code."""

from dataclasses import dataclass

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import map_products, spans
from upliftrec._native.vectors import checked_vectors
from upliftrec.backends.protocol import Scorer
from upliftrec.backends.top import BLOCK_CELLS, best_scores, checked_scores
from upliftrec.data.lists import NO_ITEM
from upliftrec.data.ragged import Ragged, gather, offsets, owners
from upliftrec.data.training import Training
from upliftrec.errors import InputError, require
from upliftrec.persistence.classes import name_of


@dataclass(frozen=True)
class Frozen:
    """Scores for some of each user's items. The others are never recommended."""

    items: Ragged
    """One row per user, and a last one for the population."""
    scores: Floats
    """One for each of `items.values` (float32)."""
    n_items: int
    user: Floats | None = None
    item: Floats | None = None

    def score(self, users: Ints) -> Floats:
        indptr, flat = gather(self.items.indptr, np.where(users < 0, len(self.items) - 1, users))
        scores = np.full((len(users), self.n_items), -np.inf, np.float32)
        scores[owners(indptr), self.items.values[flat]] = self.scores[flat]
        return scores

    def item_vectors(self) -> Floats | None:
        return self.item

    def user_vectors(self) -> Floats | None:
        return self.user

    def embed(self, histories: Ragged) -> None:
        return None

    def check(self) -> None:
        require(len(self.items) and self.scores.shape == self.items.values.shape, "score counts")
        require((self.items.values < self.n_items).all(), "scored items")
        require(np.isfinite(self.scores).all(), "scores")
        require(self.item is None or len(self.item) == self.n_items, "item vectors")


def is_saveable(scorer: Scorer) -> bool:
    """Whether a model file can hold this scorer, and be read where only UpliftRec is installed."""
    return name_of(scorer) is not None


def freeze(scorer: Scorer, data: Training, keep: int = 200) -> Scorer:
    """`scorer` itself if it can be saved, or else its vectors and each user's best scores.

    Those are for the `keep` best unseen items and all seen ones, so every `exclude` leaves enough.
    """
    if is_saveable(scorer):
        return scorer
    n_users, n_items = data.log.n_users, data.catalog.n_items
    users = np.append(np.arange(n_users), -1)
    seen, available = data.log.seen(), data.catalog.available

    def work(span: slice) -> tuple[Ints, Ints, Floats]:
        scores = checked_scores(scorer, users[span])
        if scores.shape[1] != n_items:
            raise InputError(
                f"{type(scorer).__name__}.score gave {scores.shape[1]} columns. "
                f"It must give one for each of the catalogue's {n_items} items."
            )
        own = seen.take(users[span])
        best, _ = best_scores(scores, min(keep, n_items), own.indptr, own.values, available)
        kept = np.zeros(scores.shape, bool)
        kept[np.nonzero(best != NO_ITEM)[0], best[best != NO_ITEM]] = True
        kept[own.rows, own.values] = scores[own.rows, own.values] > -np.inf
        return kept.sum(1), np.nonzero(kept)[1].astype(np.int32), scores[kept]

    blocks = spans(len(users), max(1, BLOCK_CELLS // n_items))
    parts = zip(*map_products(work, blocks, "Keeping the backend's scores"), strict=True)
    lengths, items, scores = map(np.concatenate, parts)
    user, item = scorer.user_vectors(), scorer.item_vectors()
    return Frozen(
        Ragged(offsets(lengths), items),
        scores,
        n_items,
        None if user is None else checked_vectors(user, "user", n_users),
        None if item is None else checked_vectors(item, "item", n_items),
    )
