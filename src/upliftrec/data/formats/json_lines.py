"""JSON Lines: one object for each row."""

import codecs
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from pydantic_core import from_json

from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.formats.lines import RowNumbers, blocks, decoded, not_utf8
from upliftrec.data.formats.part import FIRST_ROWS, Part, Wanted
from upliftrec.data.formats.series import MixedTypesError, from_objects, joined
from upliftrec.data.limits import MAX_COLUMNS, MAX_DEPTH, MAX_FIELDS, at_most
from upliftrec.errors import InputError

_BLOCK_BYTES = 1 << 20
_Keys = tuple[str, ...]
"""The way from a row to one of its values."""
_Row = dict[str, Any]


class JsonLines(Part):
    """Any key of any line is a column. So is a key of an object inside, as `user.id`, and a name
    in a list such as `[{"name": "genre", "value": "jazz"}]`, as `genre`.

    The whole file is read to find them. Those that are `expected` are kept from that pass.
    """

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        self.path = path
        self._found: dict[_Keys, str] = {}
        self._sizes: dict[_Keys, int] = defaultdict(int)
        wanted, counts = set(map(plain_name, expected)), [0]
        kept: dict[_Keys, list[pl.Series]] = {}
        self._top: list[_Row] = []
        for rows, is_nested in self._batches():
            known = len(self._found)
            self._explore(rows, (), False, is_nested)
            for keys, name in list(self._found.items())[known:]:
                if plain_name(name) in wanted:
                    kept[keys] = [pl.Series(dtype=pl.Null).extend_constant(None, sum(counts))]
            for keys, pieces in kept.items():
                pieces.append(from_objects(_pluck(rows, keys)))
            self._top += rows[: FIRST_ROWS - len(self._top)]
            counts.append(len(rows))
        if not self._found:
            raise InputError(f"{path} is empty. It needs one JSON object on each line.")
        self._kept, self._keys = kept, dict[str, _Keys]()
        for keys, name in sorted(self._found.items(), key=lambda found: len(found[0])):
            self._keys.setdefault(".".join(keys) if name in self._keys else name, keys)
        self.header = list(self._keys)

    def read(self, wanted: Wanted) -> dict[str, pl.Series]:
        if missing := [self._keys[name] for name in wanted if self._keys[name] not in self._kept]:
            found: dict[_Keys, list[pl.Series]] = {keys: [] for keys in missing}
            for rows, _ in self._batches():
                for keys, pieces in found.items():
                    pieces.append(from_objects(_pluck(rows, keys)))
            self._kept |= found
        return {name: self._column(name) for name in wanted}

    def first(self, name: str) -> list[Any]:
        return _pluck(self._top, self._keys[name])

    def __len__(self) -> int:
        return self._rows.kept

    def row_number(self, index: int) -> int:
        """That of its line."""
        return self._rows.of(index)

    def _column(self, name: str) -> pl.Series:
        try:
            return joined(self._kept.pop(self._keys[name]))
        except MixedTypesError:
            raise InputError(
                f"{self.path}: {name!r} holds values of different shapes. Make them alike."
            ) from None

    def _batches(self) -> Iterator[tuple[list[_Row], bool]]:
        """Some rows, and whether any of them may hold an object."""
        numbers = RowNumbers(self.path)
        for block in blocks(self.path, _BLOCK_BYTES):
            lines = block.splitlines()
            try:
                rows = [from_json(line) for line in lines]
            except ValueError:
                rows = []
            blank: list[int] = []
            if set(map(type, rows)) != {dict} or not all(rows):
                rows = [self._row(line, numbers.next + k) for k, line in enumerate(lines)]
                blank, rows = [k for k, row in enumerate(rows) if not row], [*filter(None, rows)]
            numbers.add(len(lines), blank)
            yield rows, block.count(b"{") > len(rows)
        self._rows = numbers

    def _row(self, line: bytes, number: int) -> _Row | None:
        if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
            return None
        try:
            if isinstance(row := from_json(line), dict):
                return row
            cause = "is not a JSON object"
        except ValueError:
            if "\0" in decoded(line, self.path):
                raise not_utf8(self.path) from None
            cause = "is not valid JSON, or is nested too deeply"
        cause = "starts a JSON array" if line.startswith(b"[") else cause
        raise InputError(
            f"{self.path}: line {number} {cause}. Write each row as one whole object on one line."
        )

    def _explore(self, rows: list[_Row], above: _Keys, bare: bool, is_nested: bool = True) -> None:
        """Note the keys of the objects that lie at `above`. If `bare`, each is a name by itself."""
        for key in dict.fromkeys(chain.from_iterable(rows)):
            # An object with a key for each item, say, is a value and not a set of columns.
            if (keys := (*above, key)) in self._found or (
                above and self._sizes[above] >= MAX_FIELDS
            ):
                continue
            self._sizes[above] += 1
            self._found[keys] = key if bare else ".".join(keys)
            at_most(len(self._found), MAX_COLUMNS, f"Keys of {self.path}", "Keep those needed.")
        if not is_nested or len(above) + 1 >= MAX_DEPTH:
            return
        inside: dict[tuple[str, bool], list[_Row]] = defaultdict(list)
        for row in rows:
            for key, value in row.items():
                if type(value) in (dict, list) and (fields := _fields(value)):
                    inside[key, type(value) is list].append(fields)
        for (key, is_list), objects in inside.items():
            if (*above, key) in self._found:
                self._explore(objects, (*above, key), is_list)


def _fields(value: Any) -> _Row:
    """An object, or a list of names and values as one. Any other value has no fields."""
    if type(value) is dict:
        return value
    if type(value) is not list or not value or type(value[0]) is not dict:
        return {}
    word = "name" if "name" in value[0] else "key"
    if all(type(x) is dict and x.keys() == {word, "value"} for x in value):
        return {str(x[word]): x["value"] for x in value}
    return {}


def _pluck(rows: Iterable[_Row], keys: _Keys) -> list[Any]:
    for key in keys[:-1]:
        rows = [_fields(row.get(key)) for row in rows]
    last = keys[-1]
    return [row.get(last) for row in rows]
