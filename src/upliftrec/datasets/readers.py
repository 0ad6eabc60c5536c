"""Read each data set, as its owners release it, into the same few tables."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from upliftrec.datasets import slates
from upliftrec.datasets.copies import parts_of
from upliftrec.datasets.prepare import Tables
from upliftrec.datasets.sources import SOURCES, default_cache, fetch, locate, source_of
from upliftrec.errors import InputError

LIKED = 4
"""The lowest rating that counts as a click."""
WATCHED_TWICE = 2
"""The lowest watch ratio that counts as a click."""


def load(
    name: str, data: Path | None = None, *, cache: Path | None = None, url: str | None = None
) -> Tables:
    """Read a data set from `data`, its folder or archive. Without `data`, download it."""
    source = source_of(name)
    data = data or fetch(source, cache, url)
    if source.in_parts:
        with parts_of(source, data, cache or default_cache()) as files:
            return _READERS[name](*files)
    return _READERS[name](*locate(source, data, cache))


def read_columns(
    path: Path, columns: Mapping[str, type[pl.DataType]], separator: str = "\t"
) -> pl.DataFrame:
    """Some columns of a file in a layout that its owners fixed. `separator` is for a .txt."""
    try:
        if path.suffix == ".parquet":
            return pl.read_parquet(path, columns=list(columns))
        if path.suffix == ".txt":
            return pl.read_csv(path, separator=separator, has_header=False, schema=columns)
        return pl.read_csv(path, columns=list(columns), schema_overrides=columns)
    except pl.exceptions.PolarsError:
        cause = f"it should have {', '.join(columns)}, each with values of one kind"
        raise _not_as_released(path, cause) from None


def kuairec_items(path: Path) -> pl.DataFrame:
    items = read_columns(path, {"video_id": pl.Int64, "feat": pl.String})
    return items.select(item_id="video_id", category=pl.col("feat").str.extract_all(r"\d+"))


def _not_as_released(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is not as its owners released it ({cause}). Get a fresh copy.")


def _complete(table: pl.DataFrame, path: Path) -> pl.DataFrame:
    for column in table:
        if column.has_nulls():
            row = column.is_null().arg_true()[0] + 1
            raise _not_as_released(path, f"row {row} has no {column.name}")
    return table


def _matrix(path: Path, shape: tuple[int, int] | None = None, dtype: type = np.int64) -> np.ndarray:
    try:
        matrix: np.ndarray = np.loadtxt(path, dtype=dtype, ndmin=2)
    except ValueError:
        word = re.search(r"[^-+\d\s.e]\S{0,20}", path.read_text("utf-8", "replace"))
        cause = f"{word[0]!r} is not a number" if word else "it is not a matrix of such numbers"
        raise _not_as_released(path, cause) from None
    if shape not in (None, matrix.shape):
        raise _not_as_released(path, f"it is {matrix.shape}, where the other files imply {shape}")
    return matrix


def _rated(ratings: pl.DataFrame) -> pl.DataFrame:
    return ratings.with_columns(click=(pl.col("rating") >= LIKED).cast(pl.Int8))


def _coat(
    train: Path, test: Path, items: Path, item_map: Path, users: Path, user_map: Path,
    propensities: Path | None = None,
) -> Tables:  # fmt: skip
    def ratings(matrix: np.ndarray) -> pl.DataFrame:
        user, item = np.nonzero(matrix)
        return _rated(
            pl.DataFrame({"user_id": user, "item_id": item, "rating": matrix[user, item]})
        )

    def features(path: Path, names: Path, key: str, count: int) -> pl.DataFrame:
        labels = [line.partition(":") for line in names.read_text(encoding="utf-8").splitlines()]
        columns: dict[str, list[str | None]] = {field: [None] * count for field, _, _ in labels}
        for row, column in np.argwhere(_matrix(path, (count, len(labels)))):
            field, _, value = labels[column]
            columns[field][row] = value
        return pl.DataFrame({key: np.arange(count), **columns})

    chosen = _matrix(train)
    n_users, n_items = chosen.shape
    log = ratings(chosen)
    if propensities is not None:
        chance = _matrix(propensities, (n_users, n_items), float)
        log = log.with_columns(propensity=chance[chosen != 0])
    return Tables(
        log,
        ratings(_matrix(test, (n_users, n_items))),
        features(items, item_map, "item_id", n_items).rename({"jackettype": "category"}),
        features(users, user_map, "user_id", n_users),
    )


def _kuai_users(path: Path | None) -> pl.DataFrame | None:
    bands = ["follow_user_num", "fans_user_num", "friend_user_num", "register_days"]
    features = dict.fromkeys(["user_active_degree", *(f"{x}_range" for x in bands)], pl.String)
    return None if path is None else read_columns(path, {"user_id": pl.Int64, **features})


def _kuairec(big: Path, small: Path, categories: Path, users: Path | None = None) -> Tables:
    def views(path: Path) -> pl.DataFrame:
        columns = {"user_id": pl.Int64, "video_id": pl.Int64}
        table = read_columns(path, {**columns, "timestamp": pl.Float64, "watch_ratio": pl.Float64})
        if path == small:  # The paper's authors leave out the small matrix's undated rows.
            table = table.drop_nulls("timestamp")
        click = (pl.col("watch_ratio") >= WATCHED_TWICE).cast(pl.Int8)
        return _complete(table, path).select(
            "user_id",
            item_id="video_id",
            click=click,
            timestamp="timestamp",
            watch_ratio="watch_ratio",
        )

    return Tables(views(big), views(small), kuairec_items(categories), _kuai_users(users))


def _kuairand(
    before: Path, during: Path, random: Path, videos: Path, users: Path | None = None
) -> Tables:
    def views(path: Path) -> pl.DataFrame:
        columns = dict.fromkeys(["user_id", "video_id", "is_click", "time_ms", "tab"], pl.Int64)
        return _complete(read_columns(path, columns), path).select(
            "user_id",
            item_id="video_id",
            click=pl.col("is_click").cast(pl.Int8),
            timestamp=pl.col("time_ms") / 1000,
            tab="tab",
        )

    items = read_columns(videos, {"video_id": pl.Int64, "tag": pl.String})
    tags = pl.col("tag").fill_null("").str.extract_all(r"\d+")
    return Tables(
        pl.concat([views(before), views(during)]),
        views(random),
        items.select(item_id="video_id", category=tags),
        _kuai_users(users),
    )


def _yahoo(train: Path, test: Path, survey: Path | None = None) -> Tables:
    def ratings(path: Path) -> pl.DataFrame:
        """Research code's copies have commas, and ids from 0. Those get the owners' ids back."""
        is_copy = path.name in SOURCES["yahoo"].other_files
        columns = dict.fromkeys(["user_id", "item_id", "rating"], pl.Int64)
        table = _complete(read_columns(path, columns, "," if is_copy else "\t"), path)
        return _rated(table.with_columns(pl.col("user_id", "item_id") + int(is_copy)))

    log, random = ratings(train), ratings(test)
    items = pl.concat([log, random]).select(pl.col("item_id").unique().sort())
    if survey is None:
        return Tables(log, random, items)
    answers = read_columns(survey, {f"answer{k}": pl.String for k in range(1, 8)})
    return Tables(
        log, random, items, answers.select(user_id=pl.int_range(1, pl.len() + 1)).hstack(answers)
    )


def _movielens(ratings: Path, movies: Path) -> Tables:
    columns = {"userId": pl.Int64, "movieId": pl.Int64, "rating": pl.Float64, "timestamp": pl.Int64}
    log = _complete(read_columns(ratings, columns), ratings)
    items = read_columns(movies, {"movieId": pl.Int64, "genres": pl.String})
    return Tables(
        _rated(log.rename({"userId": "user_id", "movieId": "item_id"})),
        None,
        items.select(item_id="movieId", category="genres"),
    )


_READERS: dict[str, Callable[..., Tables]] = {
    "coat": _coat,
    "kuairec": _kuairec,
    "kuairand": _kuairand,
    "yahoo": _yahoo,
    "ranklens": slates.ranklens,
    "movielens": _movielens,
    "mind": slates.mind,
    "ebnerd": slates.ebnerd,
}
