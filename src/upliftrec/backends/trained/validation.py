"""Held-out clicks, and how well a model in training ranks them."""

from dataclasses import replace

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.threads import spans
from upliftrec.backends.factors import Factors
from upliftrec.backends.top import BLOCK_CELLS, top_items
from upliftrec.backends.trained.settings import TrainingSettings
from upliftrec.data.lists import NO_ITEM
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training
from upliftrec.errors import InputError
from upliftrec.progress import report_progress
from upliftrec.stats import metrics
from upliftrec.stats.splits import per_user

MAX_USERS = 2048
"""A check ranks the whole catalogue for each user, so it looks at no more users than this."""


class DivergedError(InputError):
    """Training overflowed before any epoch could be kept."""


def hold_out(data: Training, share: float) -> Training:
    """Move a share of each user's clicked items from the log to the validation clicks."""
    log, clicked = data.log, data.log.clicked()
    held = per_user(clicked.rows, share, seed=data.seed)
    held &= np.isin(clicked.rows, _sample(np.flatnonzero(clicked.lengths > 1), data.seed))
    validation = Ragged.from_pairs(clicked.rows[held], clicked.values[held], log.n_users)
    kept = ~metrics.contains(validation, log.user, log.item)
    return replace(data, log=log.filter(kept), validation=validation)


class Judge:
    """Measures a model on the validation clicks, among the available items not yet clicked."""

    def __init__(self, settings: TrainingSettings, data: Training) -> None:
        assert data.validation is not None
        self.settings, self.available = settings, data.catalog.available
        self.users = _sample(np.flatnonzero(data.validation.lengths), data.seed)
        self.truth = data.validation.take(self.users)
        self.clicked = data.log.clicked().take(self.users)

    def __call__(self, factors: Factors) -> float:
        if self.settings.stop_on == "auc":
            return self._auc(replace(factors, logistic=False))
        n = min(self.settings.cutoff, len(self.available))
        with report_progress(None):
            top = top_items(factors, self.users, n, self.clicked, self.available)
        lists = np.full((len(self.users), n), NO_ITEM)
        lists[np.arange(n) < np.diff(top.indptr)[:, None]] = top.item
        metric = metrics.recall if self.settings.stop_on == "recall" else metrics.ndcg
        return float(metric(lists, self.truth).mean())

    def _auc(self, factors: Factors) -> float:
        """The mean share of a user's other items that rank below a held-out click."""
        shares: list[Floats] = []
        for span in spans(len(self.users), max(1, BLOCK_CELLS // len(self.available))):
            for row, scores in enumerate(factors.score(self.users[span]), span.start):
                truth, others = self.truth[row], self.available.copy()
                others[truth] = others[self.clicked[row]] = False
                if others.any():
                    shares.append(
                        np.sort(scores[others]).searchsorted(scores[truth]) / others.sum()
                    )
        return float(np.concatenate(shares).mean()) if shares else 0.0


def _sample(users: np.ndarray, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(users)[:MAX_USERS])
