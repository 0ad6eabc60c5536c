"""The per-user state of `dose` as a table, and back.

A row has `user_id`, the codes of the `clicked` and `seen` items, and a column for each array of
`UserStates`, flattened.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from upliftrec._native.arrays import Array, Ints
from upliftrec._native.threads import spans
from upliftrec.data.ids import Ids
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.dose.method import Dose
from upliftrec.dose.state import Shared as DoseShared
from upliftrec.dose.state import UserStates
from upliftrec.errors import InputError, require
from upliftrec.model.state import Shared, State, Users
from upliftrec.spark.frames import for_spark

_BATCH_USERS = 5_000


def is_divisible(state: State) -> bool:
    """Whether `UserStates` is all that the method knows about each user."""
    method = state.method
    return isinstance(method, Dose) and method.backend is None and method.chooser is None


def nobody(shared: Shared, dose: DoseShared) -> State:
    """The shared part alone: a model to which every user is unknown."""
    users = Users(Ids.of([])[0], Ragged.empty(0), Ragged.empty(0))
    return State(shared, users, Dose(dose, dose.population()))


def id_column(ids: Ids) -> pa.Array:
    return for_spark(pl.DataFrame({"user_id": ids.series})).column(0).combine_chunks()


def user_rows(users: Users, people: UserStates, ids: pa.Array) -> Iterator[pa.RecordBatch]:
    """The table, a piece at a time. With no users, one empty piece gives its schema."""
    for span in spans(len(ids), _BATCH_USERS) or [slice(0, 0)]:
        rows = np.arange(span.start, span.stop)
        columns = {"user_id": ids[span]}
        for name in ("clicked", "seen"):
            history = getattr(users, name).take(rows)
            columns[name] = _lists(history.indptr, history.values)
        for name, array in _arrays(people.take(rows)):
            ends = np.arange(len(rows) + 1) * np.prod(array.shape[1:], dtype=int)
            columns[name] = _lists(ends, array.ravel()) if array.ndim > 1 else pa.array(array)
        yield pa.record_batch(columns)


def with_users(base: State, rows: pa.Table) -> State:
    """`base`, which has no users, with those of `rows`."""
    assert isinstance(base.method, Dose)
    if not len(rows):
        return base
    try:
        ids, codes = Ids.of(rows["user_id"])
        require(len(ids) == len(rows), "ids: a user has two rows")
        rows = rows.take(np.argsort(codes))
        users = _checked(Users(ids, _ragged(rows["clicked"]), _ragged(rows["seen"])))
        people = UserStates.join([_filled(base.method.people, rows), base.method.people])
        return _checked(State(base.shared, users, _checked(replace(base.method, people=people))))
    except (ValueError, KeyError) as error:  # Kernels do not check bounds.
        raise InputError(
            f"The table of users does not belong to this model ({error}). "
            "Copy the model's folder again, or fit it again."
        ) from None


def _arrays(value: Any, path: str = "") -> Iterator[tuple[str, Array]]:
    for field in fields(value):
        part = getattr(value, field.name)
        if is_dataclass(part):
            yield from _arrays(part, f"{path}{field.name}_")
        elif part is not None:
            yield path + field.name, part


def _filled(template: Any, rows: pa.Table, path: str = "") -> Any:
    """Like `template` in its fields, types and shapes, with the values of `rows`."""
    parts = {}
    for field in fields(template):
        part = getattr(template, field.name)
        if is_dataclass(part):
            parts[field.name] = _filled(part, rows, f"{path}{field.name}_")
        elif part is not None:
            column = rows[path + field.name]
            values = pc.list_flatten(column) if part.ndim > 1 else column
            parts[field.name] = np.array(values, part.dtype).reshape(len(rows), *part.shape[1:])
    return _checked(replace(template, **parts))


def _checked(value: Any) -> Any:
    value.check()
    return value


def _lists(indptr: Ints, values: Array) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(indptr, pa.int32()), values)


def _ragged(column: pa.ChunkedArray) -> Ragged:
    lengths = pc.list_value_length(column).to_numpy()
    return _checked(Ragged(offsets(lengths), np.array(pc.list_flatten(column), np.int32)))
