"""Put users and sample histories in one space, whatever the backend."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.vectors import checked_vectors
from upliftrec.backends.factors import MeanFactors
from upliftrec.backends.frozen import is_saveable
from upliftrec.backends.protocol import Backend, Pretrained, Scorer
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training
from upliftrec.paper.samples import Samples


class Space(NamedTuple):
    """Embeddings for the fit, and a way to place the histories that come after it."""

    user: Floats
    sample: Floats
    placer: Scorer
    """A saved scorer whose `embed` works."""
    placed_sample: Floats
    """The samples where `placer` puts them."""


def embed_samples(
    data: Training, samples: Samples, scorer: Scorer, backend: Backend | None = None
) -> Space:
    """Fold the histories in if `scorer` can, or else train `backend` on them and the log together.

    Failing both, users and histories alike are the mean of their clicked items' vectors.
    """
    n_users = data.log.n_users
    user, sample = scorer.user_vectors(), scorer.embed(samples.history)
    if user is not None and sample is not None and is_saveable(scorer):
        return Space(user, sample, scorer, sample)
    items = checked_vectors(scorer.item_vectors(), "item", data.catalog.n_items)
    placer = MeanFactors(np.zeros((1, items.shape[1]), np.float32), items)
    placed = placer.embed(samples.history)
    if sample is None and backend is not None and not isinstance(backend, Pretrained):
        both = backend.fit(_with_histories(data, samples)).user_vectors()
        if both is not None and len(both) == n_users + len(samples):
            user, sample = both[:n_users], both[n_users:]
    if user is None or sample is None:
        user, sample = placer.embed(data.log.clicked()), placed
    return Space(checked_vectors(user, "user", n_users), sample, placer, placed)


def _with_histories(data: Training, samples: Samples) -> Training:
    """`data` with one more user for each sample, who clicked its history and nothing else."""
    log, history = data.log, samples.history
    clicks = np.ones(len(history.values), np.float32)
    # Rows that were never viewed are not refusals, and the joint log cannot mark them.
    log = log if log.viewed is None else log.filter(log.viewed)
    joint = Impressions(
        np.append(log.indptr, len(log) + history.indptr[1:]),
        np.append(log.item, history.values),
        np.append(log.outcome, clicks),
        log.n_items,
        log.kind,
        rating=None if log.rating is None else np.append(log.rating, 0 * clicks),
    )
    nobody = np.append(np.arange(log.n_users), np.full(len(samples), -1))
    owner = nobody if samples.user is None else np.append(np.arange(log.n_users), samples.user)

    def extend(rows: Ragged | None, source: np.ndarray) -> Ragged | None:
        return None if rows is None else rows.take(source)

    return replace(
        data,
        log=joint,
        user_features=extend(data.user_features, owner),
        random_log=None if data.random_log is None else data.random_log.take_users(nobody),
        validation=extend(data.validation, nobody),
    )
