"""Read the log that a report is given, and check the model's predictions on it."""

import logging
from dataclasses import replace

import numpy as np

from upliftrec.data.features import Feature
from upliftrec.data.impressions import Impressions
from upliftrec.data.log import Log
from upliftrec.data.rows import LogReader
from upliftrec.data.tables import Source
from upliftrec.dose.method import Dose
from upliftrec.errors import InputError
from upliftrec.model.state import State
from upliftrec.stats.calibration import Calibration

logger = logging.getLogger("upliftrec")

_ROWS = 500_000


def read_log(state: State, source: Log | Source) -> Impressions:
    """The log in the model's codes, less the users and items that the model lacks."""
    shared, users = state.shared, state.users.ids
    if isinstance(source, Log):
        name, their_users, items, log = source.name, source.users, source.items, source.impressions
        if list(map(_coding, source.contexts)) != list(map(_coding, shared.contexts)):
            log = replace(log, context=None, n_contexts=0)
    else:
        reader = LogReader(source, shared.columns)
        name, (their_users, user), (items, item) = reader.table.name, reader.users(), reader.items()
        log = reader.impressions(user, len(their_users), item, len(items), shared.contexts)
    users.require_overlap(their_users, name, "user")
    shared.items.require_overlap(items, name)
    total, item = len(log), shared.items.find(items)[log.item]
    log = replace(log, item=item, n_items=len(shared.items)).filter(item >= 0)
    log = log.take_users(their_users.find(users))
    if not len(log):
        raise InputError(f"{name} has no row whose user and item the model knows. Give another.")
    if len(log) < total:
        logger.warning(
            f"{name}: left out {total - len(log):,} of {total:,} rows, "
            "whose user or item the model does not know."
        )
    return log


def calibration_on(dose: Dose, log: Impressions) -> dict[str, Calibration]:
    """On the rows that are newer than the fit, or else on all. The key says which."""
    label = "Your log, which the fit may have seen"
    latest = dose.shared.reading.latest
    if log.time is not None and latest and (log.time > latest).any():
        label, log = "Rows newer than the fit", log.filter(log.time > latest)
    users = np.flatnonzero(np.diff(log.indptr))
    users = np.random.default_rng(0).permutation(users)
    users = users[: np.searchsorted(np.diff(log.indptr)[users].cumsum(), _ROWS) + 1]
    log = log.take_users(users)
    rows = slice(None) if log.viewed is None else log.viewed
    groups = dose.catalog.categories.regroup(dose.group, dose.shared.n_groups)
    outcome = dose.shared.reading.rows(log, groups, dose.shared.curves).outcome
    found = Calibration.of(dose.expected(users, log)[rows], outcome[rows], log.user[rows])
    return {} if found is None else {label: found}


def _coding(feature: Feature) -> list[object]:
    values = feature.edges if feature.levels is None else feature.levels.series
    return [feature.name, *(() if values is None else values)]
