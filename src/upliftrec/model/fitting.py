"""Fit a method to a log, and wrap it with what the model keeps of that log."""

from typing import Any

import numpy as np

from upliftrec.backends.protocol import Backend, Pretrained
from upliftrec.data.log import Log
from upliftrec.data.tables import Source
from upliftrec.errors import InputError
from upliftrec.methods.protocol import DEFAULT_METHOD, TAKE_SAMPLES, find_method
from upliftrec.model.backend import BackendRecord
from upliftrec.model.state import Shared, State, Users
from upliftrec.model.trial_fit import over_users, with_trial
from upliftrec.settings import Settings
from upliftrec.spelling import spelled

_Tables = tuple[Source | None, Source | None, Source | None]


def fit_state(
    log: Log, name: str, settings: Settings, seed: int, backend: Any, record: BackendRecord | None,
    extras: _Tables, ready_made: _Tables,
) -> State:  # fmt: skip
    """`extras` are the tables of `Log.training`, and `ready_made` those of the paper's methods."""
    if name != DEFAULT_METHOD and not len(log.users):
        raise InputError(
            f"{log.name} has only anonymous visitors, and {name} learns from users' "
            f"histories. Use {spelled('method', DEFAULT_METHOD)}."
        )
    data, ready = log.training(seed, *extras), _ready_made(name, log, *ready_made)
    method = find_method(name).fit(data, settings, _coded(backend, log), **ready)
    if method.n_users > len(log.users):
        from upliftrec.model.visitors import without_visitors

        method = without_visitors(method, len(log.users))
    shared = Shared.of(log, name, settings, seed, method, record)
    state = State(shared, Users.of(log.users, log.impressions), method)
    return with_trial(state, over_users(log.impressions, len(log.users)), log.impressions)


def given_backend(spec: Any, settings: dict[str, Any] | None) -> Any:
    if spec is None or hasattr(spec, "coded"):
        if settings:
            raise InputError(
                f"The backend settings {', '.join(settings)} need a backend's name: "
                f"give {spelled('backend')}."
            )
        return spec
    from upliftrec.backends.registry import make_backend

    return make_backend(spec, settings or {})


def _coded(backend: Any, log: Log) -> Backend | None:
    """The backend in the log's codes, if it came with ids or rows of its own."""
    is_coded = hasattr(backend, "coded")
    if is_coded:
        backend = backend.coded(log)
    if not isinstance(backend, Pretrained):
        return backend
    users, items = (getattr(backend, name, None) for name in ("user_rows", "item_rows"))
    if users is None and is_coded:
        return backend
    if users is None:
        from upliftrec.backends.tables import rows_by_id

        users = rows_by_id(log.users, "user") if len(log.users) else np.zeros(0, int)
        items = rows_by_id(log.items, "item")
    # Anonymous visitors have no row.
    visitors = np.full(log.impressions.n_users - len(log.users), -1)
    return backend.with_rows(np.r_[users, visitors], items)  # type: ignore[arg-type]


def _ready_made(method: str, log: Log, *tables: Source | None) -> dict[str, object]:
    if all(table is None for table in tables):
        return {}
    if method not in TAKE_SAMPLES:
        raise InputError(
            f"Ready-made groups and samples are for {' and '.join(TAKE_SAMPLES)}. "
            f"Name one with {spelled('method')}."
        )
    from upliftrec.paper.ready_made import read_ready_made

    return read_ready_made(log, *tables)
