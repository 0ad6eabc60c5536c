"""Several files as one table. Their columns match by name, and their types need not."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from upliftrec.data.formats.delimited import Delimited
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.formats.parquet import Parquet, is_parquet
from upliftrec.data.formats.part import Part, private_categorical
from upliftrec.data.formats.series import MixedTypesError, joined
from upliftrec.data.sources import (
    JSON_SUFFIXES,
    OTHER_TEXT_SUFFIXES,
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    File,
)
from upliftrec.errors import InputError
from upliftrec.spelling import spelled


class Parts:
    """A column that one file lacks is empty in its rows."""

    def __init__(self, files: Sequence[File], expected: Collection[str], header: Sequence[str]):
        # Jobs that write in parts leave empty ones.
        files = [x for x in files if x.path.stat().st_size] or files[:1]
        self._parts = [_open(file.path, expected, header) for file in files]
        self.typed = all(part.typed for part in self._parts)
        self.header = list(self._parts[0].header)
        common = {plain_name(name) or name: name for name in self.header}
        self._own: list[dict[str, str]] = []
        """For each file, its own name for each column that it has."""
        for part, file in zip(self._parts, files, strict=True):
            own: dict[str, str] = {}
            for name in (*part.header, *file.values):
                if (key := plain_name(name) or name) not in common:
                    self.header.append(common.setdefault(key, name))
                own.setdefault(name if name in self.header else common[key], name)
            self._own.append(own)
        self._values = [file.values for file in files]
        self._held: list[dict[str, pl.Series]] = [{} for _ in files]
        self._coding: dict[str, pl.Categorical | None] = {}

    def prefetch(self, names: Collection[str], repetitive: Collection[str | None]) -> None:
        self._coding |= {x: private_categorical() if x in repetitive else None for x in names}
        for k, part in enumerate(self._parts):
            self._held[k] = self._read(k, names) if part.together else {}

    def read(self, name: str, repetitive: bool) -> pl.Series:
        if not any(name in held for held in self._held):
            self._coding[name] = private_categorical() if repetitive else None
        pieces = [self._piece(k, name) for k in range(len(self._parts))]
        try:
            return joined(pieces)
        except MixedTypesError as error:
            first, second = (f"{pieces[k].dtype} in {self._parts[k].path}" for k in error.args)
            raise InputError(
                f"The column {name!r} holds {first}, and {second}. Save it alike in both."
            ) from None

    def first(self, name: str) -> list[Any]:
        for part, own in zip(self._parts, self._own, strict=True):
            if own.get(name) in part.header:
                return part.first(own[name])
        return []

    def place(self, index: int) -> str:
        for part in self._parts:
            if index < len(part):
                break
            index -= len(part)
        return f"row {part.row_number(index)}" + f" of {part.path}" * (len(self._parts) > 1)

    def _read(self, k: int, names: Collection[str]) -> dict[str, pl.Series]:
        part = self._parts[k]
        own = {x: self._own[k][x] for x in names if self._own[k].get(x) in part.header}
        found = part.read({own[x]: self._coding[x] for x in own}) if own else {}
        return {name: found[own[name]] for name in own}

    def _piece(self, k: int, name: str) -> pl.Series:
        """Text is bulky, so each piece is let go as soon as it has been asked for."""
        held = self._held[k] if name in self._held[k] else self._read(k, [name])
        if name in held:
            return held.pop(name)
        text = self._values[k].get(self._own[k].get(name, ""))
        value = pl.Series([text], dtype=pl.String)
        number = value.cast(pl.Int64, strict=False)
        value = number if number.cast(pl.String).equals(value) else value
        return value.new_from_index(0, len(self._parts[k]))


def _open(path: Path, expected: Collection[str], header: Sequence[str]) -> Part:
    name = path.name.lower().removesuffix(".gz")
    if name.endswith((*TEXT_SUFFIXES, *OTHER_TEXT_SUFFIXES)):
        return Delimited(path, expected, header)
    if header:
        raise InputError(
            f"{path} has names for its columns, so {spelled('columns')} can only rename some, "
            "as in item_id=product."
        )
    if name.endswith(JSON_SUFFIXES):
        from upliftrec.data.formats.json_lines import JsonLines

        return JsonLines(path, expected)
    if name.endswith(PARQUET_SUFFIXES) or is_parquet(path):
        return Parquet(path)
    raise InputError(
        f"Cannot tell the format of {path} from its name. "
        "Save it as .csv, .tsv, .jsonl or .parquet. The first three may be gzipped."
    )
