"""The data sets that have slates as they were served: RankLens, MIND and EB-NeRD."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import polars as pl

from upliftrec.data import values
from upliftrec.data.columns import STANDARD, Columns
from upliftrec.data.ids import Ids
from upliftrec.data.layouts.opening import open_log
from upliftrec.data.sources import Source, table
from upliftrec.data.tables import Column, Table, open_table
from upliftrec.data.times import seconds
from upliftrec.datasets.prepare import Tables
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

_FILM_NUMBERS = "popularity", "vote_avg", "vote_cnt", "budget", "runtime", "release_date"
_BEHAVIORS = "slate_id,user_id,timestamp,history,impressions"
_NEWS = "item_id,category,subcategory,title,abstract,url,title_entities,abstract_entities"
# The owners of MIND and of EB-NeRD shuffled each list, so its order is no position.
_MIND = Columns(position="")
_EBNERD = Columns(
    item="article_ids_inview",
    click="article_ids_clicked",
    slate="impression_id",
    time="impression_time",
    position="",
)


def ranklens(events: Path) -> Tables:
    flat = open_log(events, Columns(), "the log", strict=True)
    if flat.items is None:
        raise InputError(
            f"{events} describes no films, so it is not as released. Get a fresh copy."
        )

    def field(name: str) -> pl.Series:
        assert flat.items is not None
        return flat.items.column(flat.items.need(name)).values

    items = pl.DataFrame(
        {
            "item_id": _ids(flat.items.column(flat.items.need("item_id"))),
            "category": field("genres").list.join("|"),
            "first_genre": field("genres").list.first(),
            "tags": field("tags").list.join("|"),
            **{name: field(name).cast(pl.Float64) for name in _FILM_NUMBERS},
            "director": field("director"),
        }
    )
    return Tables(_impressions(flat.table, Columns()), None, items, original=events)


def mind(*behaviors: Path) -> Tables:
    """Each part has its own news.tsv."""

    def times(column: Column) -> pl.Series:
        found = column.values.cast(pl.String).str.to_datetime("%m/%d/%Y %I:%M:%S %p", strict=False)
        remedy = "MIND's are like 11/15/2019 10:22:32 AM. Get a fresh copy."
        column.refuse(found.is_null(), "a value that is not a time", remedy)
        return found

    parts = _parts(behaviors)
    logs = [_requests(table(path, _BEHAVIORS), _MIND, times) for path in parts]
    news = [open_table(table(path.with_name("news.tsv"), _NEWS), "the news") for path in parts]
    items = pl.concat(
        _columns(x, item_id="item_id", category="category", subcategory="subcategory") for x in news
    )
    return _with_validation(logs, items.unique("item_id", keep="first", maintain_order=True))


def ebnerd(*behaviors: Path) -> Tables:
    """The parts' folders have one articles.parquet beside them."""
    parts = _parts(behaviors)
    articles = open_table(parts[0].parent.with_name("articles.parquet"), "the articles")
    extra = {x: x for x in ("subcategory", "topics", "article_type", "premium") if articles.find(x)}
    items = _columns(articles, item_id="article_id", category="category_str", **extra)
    return _with_validation([_requests(path, _EBNERD) for path in parts], items)


def _parts(files: tuple[Path, ...]) -> list[Path]:
    """The training part's file and any validation part's, told by their folders' names.

    A test part has no clicks, and is passed over.
    """
    paths = [Path(os.path.abspath(path)) for path in files]  # noqa: PTH100 (links stay as they are)
    if len(paths) == 1:
        return paths
    found: dict[bool, Path] = {}
    for path in paths:
        words = set(re.findall("[a-z]+", path.parent.name.lower()))
        held_out = not words.isdisjoint(("dev", "val", "valid", "validation"))
        if "test" not in words and found.setdefault(held_out, path) != path:
            raise InputError(
                f"Both {found[held_out]} and {path} exist. Give {spelled('data')} a folder with "
                "one training part and one validation part."
            )
    return [found[held_out] for held_out in sorted(found)] or paths[:1]


def _with_validation(logs: list[pl.DataFrame], items: pl.DataFrame) -> Tables:
    return Tables(logs[0], None, items, validation=logs[1] if len(logs) > 1 else None)


def _times(column: Column) -> pl.Series:
    return pl.Series(seconds(column) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))


def _requests(
    source: Source, columns: Columns, times: Callable[[Column], pl.Series] = _times
) -> pl.DataFrame:
    flat = open_log(source, columns, "the log", strict=True).table
    if columns.find(flat, "click") is None:
        raise InputError(
            f"{flat.name} has no clicks, as a test part has none. "
            f"Give {spelled('data')} the training part."
        )
    return _impressions(flat, columns, times)


def _impressions(
    flat: Table, columns: Columns, times: Callable[[Column], pl.Series] = _times
) -> pl.DataFrame:
    """Under the standard names."""
    readers = {"user": _ids, "item": _ids, "click": _clicks, "slate": _ids, "time": times}
    if columns.position != "":
        readers["position"] = lambda column: column.values
    return pl.DataFrame(
        {
            STANDARD[word]: read(flat.column(columns.need(flat, word), word in ("user", "slate")))
            for word, read in readers.items()
        }
    )


def _ids(column: Column) -> pl.Series:
    ids, codes = Ids.read(column)
    return ids.decode(codes)


def _clicks(column: Column) -> pl.Series:
    return pl.Series(values.flags(column)).cast(pl.Int8)


def _columns(source: Table, **names: str) -> pl.DataFrame:
    """Some columns, each under the name of its keyword."""
    own = {name: source.need(old) for name, old in names.items()}
    source.prefetch(own.values())
    return pl.DataFrame({name: source.column(old).values for name, old in own.items()})
