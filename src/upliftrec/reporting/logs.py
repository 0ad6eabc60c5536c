"""Read the log that a report is given."""

import logging
from dataclasses import replace

import numpy as np

from upliftrec.data.features import Feature
from upliftrec.data.impressions import Impressions
from upliftrec.data.log import Log
from upliftrec.data.rows import LogReader
from upliftrec.data.tables import Source
from upliftrec.data.visitors import Tally
from upliftrec.errors import InputError
from upliftrec.model.state import State

logger = logging.getLogger("upliftrec")


def read_log(state: State, source: Log | Source) -> Impressions:
    """The log in the model's codes, less the users and items that the model lacks.

    Its anonymous visitors follow the model's users.
    """
    shared, users = state.shared, state.users.ids
    if isinstance(source, Log):
        name, their_users, items, log = source.name, source.users, source.items, source.impressions
        if list(map(_coding, source.contexts)) != list(map(_coding, shared.contexts)):
            log = replace(log, context=None, n_contexts=0)
    else:
        reader = LogReader(source, shared.columns)
        name, (items, item) = reader.table.name, reader.items()
        people, user = reader.people(item)
        log = reader.impressions(user, len(people), item, len(items), shared.contexts)
        their_users = people.users
        Tally.of(log, len(their_users)).report(name)
    users.require_overlap(their_users, name, "user")
    shared.items.require_overlap(items, name)
    total, item = len(log), shared.items.find(items)[log.item]
    log = replace(log, item=item, n_items=len(shared.items)).filter(item >= 0)
    log = log.take_users(np.r_[their_users.find(users), len(their_users) : log.n_users])
    if not len(log):
        raise InputError(f"{name} has no row whose user and item the model knows. Give another.")
    if len(log) < total:
        logger.warning(
            f"{name}: left out {total - len(log):,} of {total:,} rows, "
            "whose user or item the model does not know."
        )
    return log


def _coding(feature: Feature) -> list[object]:
    values = feature.edges if feature.levels is None else feature.levels.series
    return [feature.name, *(() if values is None else values)]
