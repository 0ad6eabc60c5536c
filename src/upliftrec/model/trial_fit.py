"""What a fit adds for trials: the traffic that sizes one, and the choice that one has made."""

import logging
from dataclasses import replace

import numpy as np

from upliftrec._native.blocks import BlockSum, LocalBlocks
from upliftrec.data.arms import SUGGESTED
from upliftrec.data.impressions import Impressions
from upliftrec.data.order import user_blocks
from upliftrec.errors import InputError
from upliftrec.methods.trial import Trial
from upliftrec.model.state import Shared, State
from upliftrec.model.traffic import traffic
from upliftrec.model.trial_reading import Reading, read_trial, with_kept
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")

_BLOCK_ROWS = 1 << 21
_NO_USERS = (
    "The log's trial was not used: its rows have no user. Log the id that each list was made for."
)


def over_users(log: Impressions, n_users: int) -> BlockSum[Impressions]:
    """Sums over the first `n_users`, which leaves out the anonymous visitors."""
    spans = user_blocks(log.indptr[: n_users + 1], _BLOCK_ROWS) or [slice(0, 0)]
    return LocalBlocks([log.users_between(x.start, x.stop) for x in spans]).sum


def with_trial(state: State, total: BlockSum[Impressions], sample: Impressions) -> State:
    """A new fit, with what `total` shows of its log's users. `sample` is any part of the log."""
    shared = state.shared
    reading = Reading() if sample.trial is None else read_trial(total, shared.columns.outcomes)
    if reading == Reading() and sample.trial is not None and (sample.trial >= 0).any():
        reading = Reading(None, (_NO_USERS,))
    periods = traffic(total, shared.log.period if shared.log else None)
    return replace(
        state, shared=replace(shared, traffic=periods, trial=reading.trial, notes=reading.notes)
    )


def keeping_trial(state: State, earlier: State) -> State:
    """A new fit, with the choice of an earlier model's trial unless it has a better founded one."""
    shared, method, kept = state.shared, state.method, earlier.shared.trial
    trial, notes, alike = shared.trial, shared.notes, earlier.shared.method == shared.method
    if kept is not None:
        if not alike or kept.unit != shared.columns.outcomes:
            raise InputError(
                f"The trial of {spelled('keep_trial')} measured the {kept.unit} of "
                f"{earlier.shared.method}, and this fit is for the {shared.columns.outcomes} of "
                f"{shared.method}. Leave it out, and run a new trial."
            )
        trial, notes = with_kept(Reading(trial, notes), kept)
    # Suggested curves that win are the earlier model's, even in a trial that only this log shows.
    if alike and trial and trial.outcome == "gain" and (trial.kept or trial.served == SUGGESTED):
        category = _same_categories(shared, earlier.shared)
        method = method.keeping(earlier.method, category, trial.served)
    return replace(state, shared=replace(shared, trial=trial, notes=notes), method=method)


def warn_if_forgotten(old: Trial | None, new: Trial | None) -> None:
    if old is not None and old.outcome != "undecided" and new is None:
        logger.warning(
            f"A trial had chosen the arm '{old.served}', and this fit forgets it. "
            f"To keep that choice, give the earlier model as {spelled('keep_trial')}."
        )


def _same_categories(shared: Shared, earlier: Shared) -> np.ndarray:
    """Each category's earlier code, or -1. Clusters have the same names, but not the same items."""
    names = earlier.categories if shared.categorised and earlier.categorised else ()
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(name, -1) for name in shared.categories])
