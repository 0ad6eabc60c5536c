"""Decide for a whole table whether dates put the day or the month first. One part may not show."""

from pyspark.sql import functions as sql
from pyspark.sql import types

from upliftrec.data.columns import Columns
from upliftrec.data.tables import open_table
from upliftrec.data.times import seconds
from upliftrec.spark.frames import Remote

_DATE = r"^\s*(\d\d?)([/-])(\d\d?)\2(\d\d.*)$"
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"


def settle_dates(table: Remote, columns: Columns) -> None:
    """Spell out the month of each such time, or refuse the table as one machine does."""
    name = columns.find(table, "time")
    if name is None or not isinstance(table.type_of(name), types.StringType):
        return
    text = sql.col(table.at(name))
    first, second = (sql.regexp_extract(text, _DATE, k).try_cast("int") for k in (1, 3))
    telling = first > 12, second > 12, first != second
    examples = table.rows.agg(*(sql.min(sql.when(x, text)) for x in telling)).collect()[0]
    if not any(examples):
        return
    some = {name: [x for x in examples[:2] if x] or [examples[2]]}
    seconds(open_table(some, f"a sample of {table.name.lower()}").column(name))
    day, month = (first, second) if examples[0] else (second, first)
    spelled = sql.substring(sql.lit(_MONTHS), 3 * month - 2, 3)
    clear = sql.concat_ws("-", day, spelled, sql.regexp_extract(text, _DATE, 4))
    settled = sql.when(month.between(1, 12), clear).otherwise(text)
    table.rows = table.rows.withColumn(table.at(name), settled)
