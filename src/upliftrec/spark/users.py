"""A method's per-user state as a table, and back.

A row has `user_id`, the codes of the `clicked` and `seen` items, the bookmark `last`, and a
column for each array of `Method.user_rows`, flattened.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from upliftrec._native.arrays import Array, Ints
from upliftrec._native.threads import spans
from upliftrec.data.columns import USER_ID
from upliftrec.data.ids import Ids
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.errors import InputError, require
from upliftrec.methods.protocol import Method, UserRows
from upliftrec.model.state import Shared, State, Users
from upliftrec.persistence.migrations import migrate
from upliftrec.persistence.modelfile import Saved
from upliftrec.persistence.tree import Node, build, to_tree
from upliftrec.spark.frames import for_spark

_BATCH_USERS = 5_000


def is_divisible(state: State) -> bool:
    return state.method.user_rows is not None


def nobody(shared: Shared, method: Method) -> State:
    """The shared part alone: a model to which every user is unknown."""
    users = Users(Ids.of([])[0], Ragged.empty(0), Ragged.empty(0), np.zeros((0, 3)))
    return State(shared, users, method.with_user_rows(_rows_of(method).take(np.array([-1]))))


def id_column(ids: Ids) -> pa.Array:
    return for_spark(pl.DataFrame({USER_ID: ids.series})).column(0).combine_chunks()


def user_rows(users: Users, people: UserRows, ids: pa.Array) -> Iterator[pa.RecordBatch]:
    """The table, a piece at a time. With no users, one empty piece gives its schema."""
    for span in spans(len(ids), _BATCH_USERS) or [slice(0, 0)]:
        rows = np.arange(span.start, span.stop)
        own = {name: getattr(users, name).take(rows) for name in ("clicked", "seen")}
        own["last"] = users.last[rows]
        parts = {name: to_tree(x) for name, x in own.items()} | to_tree(people.take(rows)).fields
        columns = {USER_ID: ids[span], **dict(_columns(parts))}
        yield pa.record_batch(columns)


def with_users(base: State, rows: pa.Table) -> State:
    """`base`, which has no users, with those of `rows`."""
    if not len(rows):
        return base
    with _blaming_the_table():
        ids, codes = Ids.of(rows[USER_ID])
        require(len(ids) == len(rows), "ids: a user has two rows")
        rows = rows.take(np.argsort(codes))
        users = build(_with_histories(to_tree(base.users), ids, rows))
        people = build(_filled(to_tree(_rows_of(base.method)), rows))
        return _checked(State(base.shared, users, _checked(base.method.with_user_rows(people))))


def migrated_rows(saved: Saved, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The table that was written beside the older shared part `saved`, in the current format.

    Each batch joins the shared part to make a whole model, which is migrated like any other.
    """
    model, method = saved.tree, saved.tree["method"]
    for batch in batches:
        with _blaming_the_table():
            rows, in_order = pa.table(batch), Ids.of(np.arange(len(batch)))[0]
            whole = model.set(
                users=_with_histories(model["users"], in_order, rows),
                method=method.set(people=_filled(method["people"], rows)),
            )
            state = build(migrate(whole, saved.version))
            ids = batch[USER_ID]
        yield from user_rows(state.users, _rows_of(state.method), ids)


@contextmanager
def _blaming_the_table() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError) as error:  # Kernels do not check bounds.
        raise InputError(
            f"The table of users does not belong to this model ({error}). "
            "Copy the model's folder again, or fit it again."
        ) from None


def _rows_of(method: Method) -> UserRows:
    assert method.user_rows is not None
    return method.user_rows


def _columns(parts: dict[str, Any], path: str = "") -> Iterator[tuple[str, pa.Array]]:
    for name, part in parts.items():
        if isinstance(part, Node) and part.name == "ragged":
            yield path + name, _lists(part["indptr"], part["values"])
        elif isinstance(part, Node):
            yield from _columns(part.fields, f"{path}{name}_")
        elif part is not None:
            ends = np.arange(len(part) + 1) * np.prod(part.shape[1:], dtype=int)
            yield path + name, _lists(ends, part.ravel()) if part.ndim > 1 else pa.array(part)


def _filled(population: Node, rows: pa.Table, path: str = "") -> Node:
    """The users of `rows` and then `population`, which gives the fields, types and shapes."""
    parts: dict[str, Any] = {}
    for name, part in population.fields.items():
        if isinstance(part, Node) and part.name == "ragged":
            column = rows[path + name]
            lengths = np.r_[pc.list_value_length(column).to_numpy(), np.diff(part["indptr"])]
            values = np.r_[np.array(pc.list_flatten(column), np.int32), part["values"]]
            parts[name] = part.set(indptr=offsets(lengths), values=values)
        elif isinstance(part, Node):
            parts[name] = _filled(part, rows, f"{path}{name}_")
        elif part is not None:
            column = rows[path + name]
            values = np.asarray(pc.list_flatten(column) if part.ndim > 1 else column, part.dtype)
            parts[name] = np.concatenate([values.reshape(len(rows), *part.shape[1:]), part])
    return population.set(**parts)


def _with_histories(nobody: Node, ids: Ids, rows: pa.Table) -> Node:
    return _filled(nobody.drop("ids"), rows).set(ids=to_tree(ids))


def _checked(value: Any) -> Any:
    value.check()
    return value


def _lists(indptr: Ints, values: Array) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(indptr, pa.int32()), values)
