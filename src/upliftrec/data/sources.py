"""What a table may be given as, and the files behind it. The command line imports this module."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard
from urllib.parse import unquote

from upliftrec.data.limits import MAX_FILES, at_most
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

Source = Any
"""A path, a glob or a list of them; a Polars, pandas or Arrow table; a dict of columns; a list of
rows as dicts; or what `table` makes of any of those."""

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
OTHER_TEXT_SUFFIXES = (".dat", ".data", ".inter", ".item", ".user")
"""Those of MovieLens and RecBole."""
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Described:
    """A table, and what its file does not say."""

    source: Source
    header: tuple[str, ...] = ()
    """Every column's name, in order."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The table's own name for each column that is to be read under another."""
    clicks: Source | None = None


def table(
    source: Source,
    columns: str | Sequence[str] | Mapping[str, str] | None = None,
    *,
    clicks: Source | None = None,
) -> Described:
    """Describe one table. The result goes wherever a table does.

    Args:
        source: A path, a glob, a list of paths or a table in memory.
        columns: For a file with no header, every column's name: `"user_id,item_id,click"`. Or
            the table's own names for some columns: `{"item_id": "product"}`, `"item_id=product"`.
        clicks: For a log, its clicks, where those are a table of their own.

    >>> table("a.csv", "item_id=product").names, table("a.dat", "user_id,item_id").header
    ({'item_id': 'product'}, ('user_id', 'item_id'))
    """
    old = source if isinstance(source, Described) else Described(source)
    header, names = old.header, dict(old.names)
    parts = columns.split(",") if isinstance(columns, str) else columns or ()
    if isinstance(columns, Mapping):
        names |= {str(new): str(own) for new, own in columns.items()}
    elif not isinstance(parts, Sequence) or not all(isinstance(part, str) for part in parts):
        raise InputError(f"{spelled('columns')} must be names, or a dict of them, not {columns!r}.")
    elif all("=" in part for part in parts):
        names |= {new.strip(): own.strip() for new, _, own in (x.partition("=") for x in parts)}
    elif any("=" in part for part in parts):
        raise InputError(
            f"{spelled('columns')} either names every column, as A,B,C, or renames some, as "
            f"item_id=product. {columns!r} does both."
        )
    else:
        header = tuple(part.strip() for part in parts)
    return Described(old.source, header, names, old.clicks if clicks is None else clicks)


def with_clicks(log: Source, clicks: Source | None) -> Source:
    return log if clicks is None else table(log, clicks=clicks)


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def paths_in(source: Source) -> list[str]:
    """A path or a list of them, as a list. It is empty for a table of any other kind."""
    given = source if isinstance(source, list | tuple) else [source]
    return list(map(os.fspath, given)) if all(map(is_path, given)) else []


def names_files(source: object) -> bool:
    """Whether text, or a list, that could be ids is meant as a table's files instead.

    A list of text is always ids, since it may have come from anyone.
    """
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(x, os.PathLike) for x in source)
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    suffixes = (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, *JSON_SUFFIXES, ".gz")
    if source.lower().endswith(suffixes):
        return True
    may_be = os.sep in source or source.lower().endswith(OTHER_TEXT_SUFFIXES)
    return may_be and bool(matches(source))


class File(NamedTuple):
    path: Path
    values: dict[str, str | None]
    """Those of the columns that its folders give, as in `day=3/`."""


def matches(given: str | os.PathLike[str]) -> list[Path]:
    """The file or folder of that name, or else those that it matches as a glob."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path raises for an unknown ~name)
    if os.path.exists(path):  # noqa: PTH110 (Path raises for a name that is too long)
        return [path]
    if not _is_glob(str(path)):
        return []
    return sorted(map(Path, islice(glob.iglob(str(path), recursive=True), MAX_FILES + 1)))  # noqa: PTH207


def inputs_of(source: Source) -> Iterator[Path]:
    """The files and folders that a table would be read from, as far as they exist."""
    if isinstance(source, Described):
        yield from inputs_of(source.source)
        yield from inputs_of(source.clicks)
    for given in paths_in(source):
        yield from matches(given)


def find_files(paths: Sequence[str]) -> list[File]:
    """Each file of a table once: in the order given, and by name within a folder or a glob."""
    found: dict[Path, Path] = {}
    roots = []
    for given in paths:
        if not (matched := matches(given)):
            raise InputError(f"There is no file {given}. Check the name.")
        path = Path(os.path.expanduser(given))  # noqa: PTH111
        if matched != [path]:
            roots.append(Path(*takewhile(lambda part: not _is_glob(part), path.parts)))
        else:
            roots.append(path if path.is_dir() and len(paths) == 1 else path.parent)
        files = [x for match in matched for x in (_inside(match) if match.is_dir() else [match])]
        if matched != [path] or path.is_dir():
            files = [x for x in files if not _is_hidden(x.relative_to(roots[-1]))]
        if not files and len(paths) == 1:
            raise InputError(f"{given} holds no files of a table. Name a table's file.")
        for file in files:
            found.setdefault(file.resolve(), file)
        at_most(len(found), MAX_FILES, f"Files of {given}", "Join them into fewer.")
    if len(paths) > 1:  # A shell's glob has the markers that Spark leaves among its parts.
        found = {key: x for key, x in found.items() if x.name != "_SUCCESS"}
    root = os.path.commonpath([x.absolute() for x in roots])
    return [File(x, _values(x.absolute().relative_to(root))) for x in found.values()]


def _is_glob(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def _inside(folder: Path) -> list[Path]:
    files = (x for x in folder.rglob("*") if x.is_file())
    return sorted(islice(files, 3 * MAX_FILES))  # Each may have a hidden checksum beside it.


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _values(path: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder[1:])
    return {unquote(name): None if x in ("", _NO_VALUE) else unquote(x) for name, x in pairs}
