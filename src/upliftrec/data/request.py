"""Read one request's recent rows in microseconds, where they are plain columns with no fault.

Anything else is left to `LogReader`, which gives the same result or says what is wrong.
"""

from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.columns import Columns
from upliftrec.data.copies import PAUSE
from upliftrec.data.ids import Ids, id_order, plain_id
from upliftrec.data.impressions import Impressions
from upliftrec.data.limits import MAX_REWARD
from upliftrec.data.order import order_users
from upliftrec.data.plain import packed, plain_numbers
from upliftrec.data.rows import LogReader
from upliftrec.data.slate_ids import hashed, shortened
from upliftrec.data.times import PLAIN_SECONDS, plain_times
from upliftrec.errors import InputError

_MOST_ROWS = 1000
_NUMBERS = ("outcome", "time", "position", "viewed", "score")
_OUTCOME, _TIME, _POSITION, _VIEWED, _SCORE = range(len(_NUMBERS))
_EARLIEST, _LATEST = PLAIN_SECONDS
_NO_SLATES = np.zeros(0, np.int64)


def read_request(
    source: dict[Any, Any], columns: Columns, user: object, items: Ids, code: Ints
) -> Impressions | None:
    """The rows, if they are all `user`'s and all of `items`, whose codes are in `code`."""
    try:
        found = _names(columns, tuple(source))
        if found is None:
            return None
        names, numbers = found
        count = len(source[names["item"]])
        for values in source.values():
            if type(values) not in (list, np.ndarray) or len(values) != count:
                return None
        if not 0 < count <= _MOST_ROWS or (
            "user" in names and not _all(source[names["user"]], user)
        ):
            return None
        table = np.zeros((len(_NUMBERS), count))
        for k, name in numbers:
            values = source[name]
            if k == _TIME and isinstance(values[0], str | datetime):
                values = plain_times(values)
                if values is None:
                    return None
            elif type(values) is not list and plain_numbers(values) is None:
                return None
            table[k] = values
        slate, short = _slates(source[names["slate"]]) if "slate" in names else (_NO_SLATES, None)
        entry = items.find_each(source[names["item"]])[0]
    except (InputError, TypeError, ValueError, OverflowError):
        return None

    timed, kind = "time" in names, columns.kind
    indptr, item, outcome, slates, time, position, viewed, score = _arranged(
        entry, code, slate, table, timed, "position" in names, kind == "reward"
    )
    if not len(indptr):
        return None
    slates = slates if short is None else short[slates]
    return Impressions(
        indptr, item, outcome, len(code), kind, None,
        slates if "slate" in names else None,
        time if timed else None,
        position if "position" in names else None,
        viewed if "viewed" in names else None,
        score if "score" in names else None,
    )  # fmt: skip


@lru_cache(maxsize=64)
def _names(
    columns: Columns, keys: tuple[Any, ...]
) -> tuple[dict[str, str], list[tuple[int, str]]] | None:
    """Each part's key, and the place of each among `_NUMBERS`. None if more must be read."""
    reader = LogReader({key: [] for key in keys}, columns, quiet=True)
    if not reader.is_plain or any(type(key) is not str for key in keys):
        return None
    names = reader.names
    return names, [(k, names[word]) for k, word in enumerate(_NUMBERS) if word in names]


def _all(values: Any, user: object) -> bool:
    values = values if type(values) is list else values.tolist()
    return type(values[0]) is type(user) and values.count(user) == len(values)


def _slates(values: Any) -> tuple[Ints, Ints | None]:
    """Integers that sort as the ids do. Unless they are small ids, also what they index."""
    values = values if type(values) is list else values.tolist()
    numbers = packed(values, "q") if type(values[0]) is int else None
    if numbers is not None and min(few := set(values)) >= 0 and max(few) < 2**31:
        return numbers, None
    distinct = id_order(map(plain_id, dict.fromkeys(values)))
    place = {name: k for k, name in enumerate(distinct)}
    if all(type(name) is str for name in distinct):
        short = hashed([name.encode() for name in distinct])  # type: ignore[union-attr]
    elif (numbers := packed(distinct, "q")) is None:
        raise ValueError
    else:
        short = shortened(numbers)
        place |= {str(name): k for name, k in place.items()}
    return np.array([place[name] for name in values]), short


@kernel
def _arranged(
    entry: Ints, code: Ints, slate: Ints, table: Floats, timed: bool, placed: bool, rewards: bool
) -> tuple[Ints, Ints, Floats, Ints, Floats, Ints, Bools, Floats]:
    """The offsets, then the columns in the order of `Impressions`. No offsets means a fault."""
    count, sound = len(entry), True
    keys, indptr = np.zeros((5, count), np.int64), np.zeros(2, np.int64)
    for row in range(count):
        outcome, time, position = table[_OUTCOME, row], table[_TIME, row], table[_POSITION, row]
        sound &= entry[row] >= 0 and not abs(table[_SCORE, row]) >= 3e38
        sound &= 0 <= outcome <= MAX_REWARD if rewards else outcome == 0 or outcome == 1
        sound &= table[_VIEWED, row] == 0 or table[_VIEWED, row] == 1
        sound &= 0 <= position < 2**31 and position == np.floor(position)
        sound &= not timed or _EARLIEST <= time < _LATEST
        if sound and (timed or len(slate)):
            keys[0, row], keys[1, row] = (
                slate[row] if len(slate) else 0,
                np.float64(time).view(np.int64),
            )
            keys[2, row], keys[3, row], keys[4, row] = position, code[entry[row]], outcome > 0
    indptr[1] = count = count * sound
    order = order_users(indptr, keys, timed and len(slate) > 0)[0]
    item, slates = np.empty(count, np.int32), np.zeros(count, np.int32)
    outcomes, scores = np.empty(count, np.float32), np.empty(count, np.float32)
    times, positions, viewed = np.empty(count), np.empty(count, np.int32), np.empty(count, np.bool_)
    for k in range(count):
        row = order[k]
        item[k], slates[k] = code[entry[row]], keys[0, row]
        outcomes[k], scores[k], times[k] = (
            table[_OUTCOME, row],
            table[_SCORE, row],
            table[_TIME, row],
        )
        positions[k], viewed[k] = table[_POSITION, row], table[_VIEWED, row] + outcomes[k] > 0
    first = 0
    for k in range(1, count if timed or len(slate) else 0):  # Is there anything to mend?
        if slates[k] != slates[first] or (not len(slate) and times[k] != times[first]):
            first = k
        elif times[k] != times[first]:
            sound &= times[k] - times[first] <= PAUSE
            sound &= not placed or positions[k] > positions[k - 1]
        for earlier in range(first, k):
            sound &= item[earlier] != item[k]
    return indptr[: 2 * sound], item, outcomes, slates, times, positions, viewed, scores
