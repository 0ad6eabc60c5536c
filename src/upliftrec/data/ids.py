"""Ids as users give them, and the codes that stand for them."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Any, Self
from uuid import UUID

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Ints
from upliftrec._native.hashtable import Lookup, is_dense
from upliftrec.data.limits import MAX_ID_LENGTH
from upliftrec.data.plain import FEW, packed, short_list
from upliftrec.data.tables import Column, as_categorical, open_table, shown
from upliftrec.data.values import FILL_IN, is_text, pieces, to_array, unescaped
from upliftrec.errors import InputError, require

_TYPES = {
    str(dtype): dtype
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        pl.String,
    )
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct ids in order: integers by value, then text. An id's code is its position.

    Text that spells an integer plainly is that integer, so 7 and "7" match and "007" does not.

    >>> ids, codes = Ids.of(["b", "10", "007", "9", "b"])
    >>> ids.series.to_list(), codes.tolist()
    (['9', '10', '007', 'b'], [3, 1, 2, 0, 3])
    """

    numbers: Ints
    """Ascending (int64)."""
    spelling: Ints
    """The other ids in ascending order, as UTF-8, each ended by a zero byte (uint8)."""
    dtype: str = "Int64"
    """The Polars type in which they go back to the user."""

    @classmethod
    def of(cls, values: Any, what: str = "the ids") -> tuple[Self, Ints]:
        """The distinct ids of a sequence, and the code of each value."""
        return cls.read(open_table({"id": values}, what).column("id"))

    @classmethod
    def only(cls, value: object) -> Self:
        """One id, without Polars."""
        return cls._of_plain([plain_id(value)])

    @classmethod
    def _of_plain(cls, keys: list[int | str], dtype: str = "Int64") -> Self:
        """`keys` are as `id_order` gives them."""
        words = "".join(f"{key}\0" for key in keys if isinstance(key, str))
        numbers = np.array([key for key in keys if isinstance(key, int)], np.int64)
        spelling = np.frombuffer(words.encode(errors="replace"), np.uint8)
        return cls(numbers, spelling, "String" if words else dtype)

    @classmethod
    def read_few(cls, column: Column) -> tuple[Self, Ints] | None:
        """As `read` without Polars, if the column is as short as a request's and has no fault."""
        given, dtype = column.given, "Int64"
        if type(given) is np.ndarray and given.dtype.kind in "iu" and len(given) <= FEW:
            given, dtype = given.tolist(), str(pl.Series(given[:0].ravel()).dtype)
        values = short_list(given)
        kinds = set(map(type, values or ()))
        if values is None or not column.table.typed or not kinds <= {int, str, np.int64, np.str_}:
            return None
        keys: dict[Any, int | str] = dict.fromkeys(values, 0)
        for value in keys:
            if isinstance(value, str):
                if not (value.strip() and value.isprintable() and 4 * len(value) <= MAX_ID_LENGTH):
                    return None
                dtype = "String"
            elif not -(2**63) <= value < 2**63:
                return None
            keys[value] = plain_id(value)
        code = {key: k for k, key in enumerate(id_order(keys.values()))}
        return cls._of_plain(list(code), dtype), np.array([code[keys[x]] for x in values], np.int32)

    @classmethod
    def read(cls, column: Column, remedy: str = FILL_IN) -> tuple[Self, Ints]:
        """The distinct ids of a column, and the code of each row (int32)."""
        if (few := cls.read_few(column)) is not None:
            return few
        if isinstance(column.given, list) and not column.given:
            return cls._of_plain([]), np.zeros(0, np.int32)
        values = column.values
        if values.null_count():
            column.fail(values.is_null(), "no id", remedy)
        if values.is_empty():
            return cls._build(np.zeros(0, np.int64), None, pl.Int64), np.zeros(0, np.int32)
        if values.dtype == pl.Binary:
            values = _from_bytes(column)
        if values.dtype.is_float() or values.dtype.is_decimal():
            values = _whole(column)
        if values.dtype.is_integer() and -(2**63) <= values.min() <= values.max() < 2**63:  # type: ignore[operator]
            numbers, codes = _distinct(values)
            return cls._build(numbers, None, values.dtype), codes
        if values.dtype.is_integer() or is_text(values):
            return cls._read_text(column, values, remedy)
        raise InputError(
            f"{column}: ids must be integers or text, not {values.dtype}. Convert them."
        )

    @classmethod
    def _read_text(cls, column: Column, values: pl.Series, remedy: str) -> tuple[Self, Ints]:
        text, entry = dictionary(values)
        for bad, cause, fix in (
            (text.str.strip_chars() == "", "no id", remedy),
            (text.str.len_bytes() > MAX_ID_LENGTH, "a very long id", "Check the file's quotes."),
            (text.str.contains("\0", literal=True), "a zero byte in its id", "Remove it."),
        ):
            if bad.any():
                column.fail(bad.to_numpy()[entry], cause, fix)
        if not column.table.typed:
            text = _as_typed(column, text, entry)
        number = text.cast(pl.Int64, strict=False)
        is_number = (number.cast(pl.String) == text).fill_null(False).to_numpy()
        codes = np.empty(len(text), np.int32)
        numbers, codes[is_number] = _distinct(number.filter(is_number))
        words = text.filter(~is_number)
        order = words.arg_sort().to_numpy()
        words = words.gather(order)
        is_new = words.ne_missing(words.shift()).to_numpy()
        codes[np.flatnonzero(~is_number)[order]] = len(numbers) + np.cumsum(is_new) - 1
        dtype: Any = values.dtype if values.dtype.is_integer() else pl.String
        if not column.table.typed and is_number.all():
            dtype = pl.Int64
        return cls._build(numbers, words.filter(is_new), dtype), codes[entry]

    @classmethod
    def _build(cls, numbers: Ints, words: pl.Series | None, dtype: Any) -> Self:
        text = (words + "\0").str.join("").item() if words is not None and len(words) else ""
        name = str(dtype) if str(dtype) in _TYPES else "String"
        return cls(numbers, np.frombuffer(text.encode(), np.uint8), name)

    def __len__(self) -> int:
        return len(self.numbers) + len(self.words)

    @cached_property
    def words(self) -> pl.Series:
        """The ids that are not integers. Python splits them, so a load starts no Polars thread."""
        pieces = np.split(self.spelling, np.flatnonzero(self.spelling == 0)[FEW::FEW] + 1)
        lists = (piece.tobytes().decode().split("\0")[:-1] for piece in pieces)
        return pl.concat([pl.Series(words, dtype=pl.String) for words in lists], rechunk=True)

    @cached_property
    def series(self) -> pl.Series:
        """Every id, by code, in the type that it was given in."""
        dtype = _TYPES[self.dtype]
        return pl.concat(
            [pl.Series(self.numbers).cast(dtype), self.words.cast(dtype)], rechunk=True
        )

    @cached_property
    def find_numbers(self) -> Lookup:
        """Call it with int64 ids for their codes, or -1."""
        return Lookup(self.numbers)

    @cached_property
    def by_text(self) -> dict[str, int]:
        """The code of each id, spelled as text."""
        spelled = [*map(str, self.numbers.tolist()), *self._listed_words]
        return {text: code for code, text in enumerate(spelled)}

    def decode(self, codes: Ints) -> pl.Series:
        return self.series.gather(codes)

    def find(self, other: "Ids") -> Ints:
        """The code here of each of `other`'s ids, or -1 (int32)."""
        found = np.full(len(other), -1, np.int32)
        found[: len(other.numbers)] = self.find_numbers(other.numbers)
        if len(self.spelling) and len(other.spelling):
            place = self.words.search_sorted(other.words, "left").clip(0, len(self.words) - 1)
            same = (self.words.gather(place) == other.words).to_numpy()
            found[len(other.numbers) :][same] = len(self.numbers) + place.to_numpy()[same]
        return found

    def encode(self, values: Any) -> Ints:
        """The code of each id in a sequence or a `Column`, or -1."""
        if not isinstance(values, Column):
            values = open_table({"id": values}, "the ids").column("id")
        if isinstance(values.given, list | tuple | np.ndarray) and len(values.given) <= FEW:
            with suppress(InputError):  # Below, the same refusal names the row.
                return self.find_each(values.given)[0]
        distinct, codes = Ids.read(values)
        return self.find(distinct)[codes]

    def find_each(self, values: Sequence[Any] | Array) -> tuple[Ints, Ints]:
        """Without Polars: each id's code or -1 (int32), and a key that sorts as it does (int64)."""
        if isinstance(values, np.ndarray):
            kind = values.dtype.kind
            if values.ndim == 1 and (
                kind == "i" or (kind == "u" and values.max(initial=0) < 2**63)
            ):
                key = values.astype(np.int64)
                return self.find_numbers(key), key
            values = values.tolist()
        first = values[0] if len(values) else None
        is_integer = type(first) is int or isinstance(first, np.integer)
        if is_integer and (numbers := packed(values, "q")) is not None:
            return self.find_numbers(numbers), numbers
        try:
            found = list(map(self.by_text.get, values, repeat(-1)))
        except TypeError:
            raise InputError("Each id must be an integer or text.") from None
        key = packed(found, "q")  # type: ignore[assignment]
        if -1 not in found:
            return key.astype(np.int32), key
        others = {row: plain_id(values[row]) for row in np.flatnonzero(key < 0).tolist()}
        for row, other in others.items():
            key[row] = self.find_one(other)
        codes = key.astype(np.int32)
        # Known ids are spaced out, and the others take the gaps where they would belong.
        key = (key + 1 << 32) - 1
        place = {other: k for k, other in enumerate(id_order(others.values()))}
        for row, other in others.items():
            if codes[row] < 0:
                key[row] = (self._count_below(other) << 32) + place[other]
        return codes, key

    def _count_below(self, key: int | str) -> int:
        if isinstance(key, int):
            return int(self.numbers.searchsorted(key))
        return len(self.numbers) + bisect_left(self._listed_words, key)

    @cached_property
    def _listed_words(self) -> list[str]:
        return self.spelling.tobytes().decode().split("\0")[:-1]

    def find_one(self, value: object) -> int:
        """The code of one id, or -1, without Polars."""
        key = value if type(value) is int else plain_id(value)
        if isinstance(key, str):
            return self.by_text.get(key, -1)
        if -(2**63) <= key < 2**63:
            return self.find_numbers.one(key)
        return self.by_text.get(str(key), -1)

    def union(self, other: "Ids") -> Self:
        """The ids of both, in this one's type as far as it can hold them."""
        if (self.find(other) >= 0).all():
            return self
        new = other.numbers[self.find_numbers(other.numbers) < 0]
        numbers = np.sort(np.concatenate([self.numbers, new]), kind="stable")
        words = pl.concat([self.words, other.words]).unique().sort()
        for dtype in (self.dtype, "Int64"):
            parts = (pl.Series(numbers), words)
            if dtype == "String" or not any(
                (
                    x.cast(_TYPES[dtype], strict=False)
                    .cast(pl.String)
                    .ne_missing(x.cast(pl.String))
                ).any()
                for x in parts
            ):
                return self._build(numbers, words, dtype)
        return self._build(numbers, words, pl.String)

    def require_overlap(self, other: "Ids", place: object, noun: str = "item") -> None:
        """Refuse a table none of whose ids is known: its ids are of some other kind."""
        if len(other) and len(self) and (self.find(other) < 0).all():
            raise InputError(
                f"{place}: no {noun} id matches the log's. It has {shown(other.series[0])}, say, "
                f"where the log has {shown(self.series[0])}. Use the same ids in both."
            )

    def require_same_kind(self, other: "Ids", place: object) -> None:
        """Refuse items that are all text where the log's are all numbers, or the reverse."""
        if not (len(self.numbers) and len(other.numbers)) and not (
            len(self.spelling) and len(other.spelling)
        ):
            self.require_overlap(other, place)

    def check(self) -> None:
        require(self.numbers.dtype == np.int64 and self.spelling.dtype == np.uint8, "id types")
        require(self.numbers.ndim == self.spelling.ndim == 1 and self.dtype in _TYPES, "id types")
        require((self.numbers[1:] > self.numbers[:-1]).all(), "order of ids")
        require((self.words[1:] > self.words[:-1]).all(), "order of ids")
        require(len(self.series) == len(self), "ids")


def plain_id(value: Any) -> int | str:
    """One id as `Ids` holds it: an int64 if it is one, and otherwise text.

    >>> plain_id(7.0), plain_id("7"), plain_id("007")
    (7, 7, '007')
    """
    if type(value) is not str and isinstance(value, UUID | Decimal | bytes):
        value = _spelled_out(value)
    if isinstance(value, str) and value.strip() and len(value) <= MAX_ID_LENGTH:
        if not _INTEGER.fullmatch(value):
            return value
    elif (
        isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**53
    ):
        return int(value)
    elif isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise InputError(
            f"{shown(value)} is not an id. Use an integer, or text within {MAX_ID_LENGTH:,} bytes."
        )
    number = int(value)
    return number if -(2**63) <= number < 2**63 else str(number)


def _spelled_out(value: UUID | Decimal | bytes) -> object:
    """The id as text or an integer, if it is one. Parquet and Arrow hold a UUID as 16 bytes."""
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value.adjusted() < 40 and value == int(value)
        return int(value) if is_whole else value
    if isinstance(value, UUID):
        return str(value)
    with suppress(UnicodeDecodeError):
        if value.decode().isprintable():
            return value.decode()
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


def _from_bytes(column: Column) -> pl.Series:
    distinct = column.values.unique()
    text = pl.Series(list(map(_spelled_out, distinct)), dtype=pl.String)
    return column.values.replace_strict(distinct, text, return_dtype=pl.String)


def id_order(keys: Iterable[int | str]) -> list[int | str]:
    """Distinct plain ids, in the order that `Ids` gives them."""
    return sorted(set(keys), key=lambda key: (isinstance(key, str), key))


def dictionary(values: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values as text, in no order, and each row's entry. No value may be null."""
    if not isinstance(values.dtype, pl.Categorical | pl.Enum):
        query = pl.LazyFrame({"x": values}).select(as_categorical(pl.col("x").cast(pl.String)))
        values = query.collect(engine="streaming").to_series()
    physical = values.to_physical().to_numpy()
    sample = np.full(int(physical.max(initial=0)) + 1, -1, np.int32)
    sample[physical] = np.arange(len(values), dtype=np.int32)
    used = sample >= 0
    entry = physical if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[physical]
    return values.gather(sample[used]).cast(pl.String), entry


def _distinct(numbers: pl.Series) -> tuple[Ints, Ints]:
    codes = np.empty(len(numbers), np.int32)
    if numbers.is_empty():
        return np.zeros(0, np.int64), codes
    low, high = int(numbers.min()), int(numbers.max())  # type: ignore[arg-type]
    if is_dense(low, high, len(numbers) // 8):
        present = np.zeros(high - low + 1, bool)
        for _, piece in pieces(numbers):
            present[np.subtract(piece, low, dtype=np.int64, casting="unsafe")] = True
        distinct = np.flatnonzero(present) + low
    else:
        distinct = np.sort(to_array(numbers.unique(), np.int64))
    find = Lookup(distinct)
    for span, piece in pieces(numbers):
        codes[span] = find(piece.astype(np.int64))
    return distinct, codes


def _whole(column: Column) -> pl.Series:
    values = column.values
    if values.dtype.is_decimal():
        whole = values.cast(pl.Int128)
        column.refuse(whole != values, "a fraction for an id", "Ids are integers or text.")
        return whole.cast(pl.Int64) if whole.abs().max() < 2**63 else whole  # type: ignore[operator]
    column.refuse(values.is_nan(), "no id", FILL_IN)
    column.refuse(values != values.floor(), "a fraction for an id", "Ids are integers or text.")
    exact = 2**53 if values.dtype == pl.Float64 else 2**24
    column.refuse(
        values.abs() >= exact,
        "an id too large for a float to hold exactly",
        "Export the ids as integers or text.",
    )
    return values.cast(pl.Int64)


def _as_typed(column: Column, text: pl.Series, entry: Ints) -> pl.Series:
    """Undo what saving as CSV does to ids."""
    rounded = text.str.contains(r"^\d(?:[.,]\d+)?[eE]\+\d+$")
    if rounded.any():
        column.fail(
            rounded.to_numpy()[entry],
            "an id that a spreadsheet has rounded",
            "Export the file again with the ids as text.",
        )
    if text.str.contains(r"^(?:0|-?[1-9]\d*)(?:\.0+)?$").all():
        return text.str.replace(r"\.0+$", "")
    return unescaped(text)
