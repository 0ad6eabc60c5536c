"""A model as a folder on any file system that Spark can reach: a model file and a Parquet table."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from upliftrec.data.files import FilePath
from upliftrec.data.signals import unwinding
from upliftrec.errors import InputError
from upliftrec.estimator import UpliftRec, load
from upliftrec.persistence.migrations import FORMAT_VERSION
from upliftrec.persistence.modelfile import Saved, read_saved
from upliftrec.spark.paths import hadoop
from upliftrec.spark.users import is_divisible, migrated_rows

SHARED, USERS = "shared", "users"


def write_folder(base: UpliftRec, users: DataFrame, folder: FilePath) -> None:
    """The shared file goes last, so a folder that has it is complete."""
    files, root, path = hadoop(users.sparkSession, folder)
    if files.exists(root):
        raise InputError(
            f"{folder} exists, and a folder cannot be replaced safely while jobs may be reading "
            "it. Save each model under a new name, such as one with the date."
        )
    users.write.parquet(path(root, USERS).toString())
    with unwinding(), TemporaryDirectory() as scratch:
        base.save(copy := Path(scratch, SHARED))
        files.copyFromLocalFile(path(f"file:{copy}"), path(root, SHARED))


def read_folder(spark: SparkSession, folder: FilePath) -> tuple[UpliftRec, DataFrame | None]:
    """A model's two parts. One file is a local model, and has no table."""
    files, root, path = hadoop(spark, folder)
    is_file = files.isFile(root)
    if not is_file and not (files.exists(path(root, SHARED)) and files.exists(path(root, USERS))):
        raise InputError(
            f"{folder} is not a model, or its save did not finish. "
            f"Name a model file, or a folder that holds '{SHARED}' and '{USERS}'."
        )
    source = root if is_file else path(root, SHARED)
    with unwinding(), TemporaryDirectory() as scratch:
        copy = Path(scratch, SHARED)
        files.copyToLocalFile(False, source, path(f"file:{copy}"), True)
        try:
            base = load(copy)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), source.toString())) from None
        if is_file:
            return base, None
        saved = read_saved(copy)
    users = spark.read.parquet(path(root, USERS).toString())
    if saved.version < FORMAT_VERSION and is_divisible(base.state):
        users = _migrated(users, saved)
    return base, users


def _migrated(users: DataFrame, saved: Saved) -> DataFrame:
    no_rows = pa.RecordBatch.from_pylist([], to_arrow_schema(users.schema))
    schema = next(migrated_rows(saved, [no_rows])).schema
    return users.mapInArrow(partial(migrated_rows, saved), from_arrow_schema(schema))
