"""Have Spark read a table's files as one machine would."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce
from itertools import takewhile

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, types

from upliftrec.data.sources import JSON_SUFFIXES, OTHER_TEXT_SUFFIXES, TEXT_SUFFIXES
from upliftrec.errors import InputError

_INFERENCE = "spark.sql.sources.partitionColumnTypeInference.enabled"
_MOST_PARTS_APART = 1000
_FAILURES = PySparkException, Py4JJavaError


def is_text(path: str) -> bool:
    return _ends(path, (*TEXT_SUFFIXES, *OTHER_TEXT_SUFFIXES))


def read_files(paths: list[str], what: str, spark: SparkSession) -> DataFrame:
    """Parquet, or JSON Lines by its name. Each path may be a folder or a glob."""
    paths = [os.path.expanduser(x) for x in paths]  # noqa: PTH111 (Path would mangle a URL)
    if text := next(filter(is_text, paths), None):
        raise InputError(
            f"On Spark a path must be Parquet or JSON Lines, and {text} is not. "
            "Pass spark.read.csv(...) instead."
        )
    is_json = all(_ends(path, JSON_SUFFIXES) for path in paths)
    read = partial(_json if is_json else _parquet, paths, spark)
    try:
        frame = read()
        if not _has_merged_folders(frame):
            return frame
        with _folders_as_text(spark):
            return read()
    except _FAILURES as error:
        raise InputError(
            f"Spark finds no {'JSON Lines' if is_json else 'Parquet'} table for {what} at "
            f"{', '.join(paths[:3])}, or only a damaged one. Check the name. One with no scheme is "
            "on the cluster's default file system."
        ) from error


def _ends(path: str, suffixes: tuple[str, ...]) -> bool:
    return path.lower().removesuffix(".gz").endswith(suffixes)


def _json(paths: list[str], spark: SparkSession) -> DataFrame:
    return spark.read.json(paths, mode="FAILFAST")


def _parquet(paths: list[str], spark: SparkSession) -> DataFrame:
    with suppress(*_FAILURES):
        return spark.read.parquet(*paths, mergeSchema=True)
    # A merge fails where a column's types differ. A union widens them.
    files = sorted(spark.read.parquet(*paths).inputFiles())
    if len(files) > _MOST_PARTS_APART:
        raise InputError(
            f"The parts of {paths[0]} differ in a column's type, and there are over "
            f"{_MOST_PARTS_APART:,}. Read them with a schema, and pass the DataFrame."
        )
    levels = zip(*(file.split("/")[:-1] for file in files), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1 and "=" not in names[0], levels)
    root = "/".join(names[0] for names in shared)
    parts = (spark.read.option("basePath", root).parquet(file) for file in files)
    return reduce(lambda whole, part: whole.unionByName(part, allowMissingColumns=True), parts)


def _has_merged_folders(frame: DataFrame) -> bool:
    """Whether a folder such as `user_id=007` was taken for a number, and so for `user_id=7`."""
    numeric = {x.name for x in frame.schema if isinstance(x.dataType, types.NumericType)}
    return any(
        name in numeric and not re.fullmatch(r"0|-?[1-9]\d*|__HIVE_DEFAULT_PARTITION__", value)
        for file in frame.inputFiles()
        for name, value in re.findall(r"([^/=]+)=([^/]*)/", file)
    )


@contextmanager
def _folders_as_text(spark: SparkSession) -> Iterator[None]:
    before = spark.conf.get(_INFERENCE)
    spark.conf.set(_INFERENCE, "false")
    try:
        yield
    finally:
        spark.conf.set(_INFERENCE, before or "true")
