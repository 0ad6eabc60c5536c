"""Read ready-made groups and samples, for the paper's methods."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data import values
from upliftrec.data.columns import ITEM_ID
from upliftrec.data.ids import Ids
from upliftrec.data.labels import read_labels
from upliftrec.data.log import Log
from upliftrec.data.ragged import Ragged
from upliftrec.data.tables import Column, Source, open_table, shown
from upliftrec.errors import InputError
from upliftrec.paper.samples import Samples
from upliftrec.spelling import spelled

_ROUNDING = 0.02
"""How far above 1 a sample's shares may add up."""


def read_ready_made(
    log: Log, groups: Source | None, samples: Source | None, histories: Source | None
) -> dict[str, object]:
    """The keywords of `PaperStages`. `UpliftRec.fit` describes the tables."""
    if (samples is None) != (histories is None):
        raise InputError(f"{spelled('samples')} and {spelled('histories')} go together. Give both.")
    if not log.catalog.categorised:
        raise InputError(
            f"Ready-made groups and samples need categories. Give them with {spelled('items')}. "
            f"If your groups are of items, name their column with {spelled('category')}."
        )
    ready: dict[str, object] = {}
    names, word = log.categories, "category"
    if groups is not None:
        names, ready["groups"] = _read_groups(groups, log)
        word = "group"
    if samples is not None:
        ready["samples"] = _read_samples(samples, histories, log, names, word)
    return ready


def _read_groups(source: Source, log: Log) -> tuple[Ids, Ints]:
    """The groups' names, and each category's group."""
    if isinstance(source, Mapping) and not any(map(np.ndim, source.values())):
        source = {"category": list(source), "group": list(source.values())}
    table = open_table(source, "the groups table", [log.columns.category, "category", "group"])
    column = table.column(log.columns.need(table, "category"))
    listed, entry = _one_label(column)
    column.refuse(~pl.Series(entry).is_first_distinct(), "a repeated category", "Keep one row.")
    row = np.append(np.argsort(entry), -1)[listed.find(log.categories)]
    if (row < 0).any():
        raise InputError(
            f"{table.name} lacks {np.count_nonzero(row < 0):,} of the log's categories, such as "
            f"{shown(log.categories.series[int(row.argmin())])}. Give each a group."
        )
    names, group = _one_label(table.column(table.need("group")))
    return Ids.of(names.decode(group[row]))


def _read_samples(source: Source, histories: Source, log: Log, names: Ids, word: str) -> Samples:
    table = open_table(source, "the samples table", ["sample_id", word, "share", "ctr"])
    ids, sample = Ids.read(table.column(table.need("sample_id")))
    if not len(ids):
        raise InputError(f"{table.name} has no rows. It needs one for each sample and {word}.")
    column = table.column(table.need(word))
    listed, entry = _one_label(column)
    group = names.find(listed)[entry]
    column.refuse(group < 0, f"an unknown {word}", f"Use one such as {shown(names.series[0])}.")
    cell = pl.Series(sample.astype(np.int64) * len(names) + group)
    column.refuse(~cell.is_first_distinct(), f"a sample's {word} again", "Keep one row for each.")

    treatment, outcome = np.zeros((len(ids), len(names))), np.full((len(ids), len(names)), np.nan)
    shares = table.column(table.need("share"))
    treatment[sample, group] = _up_to(shares, 1, "Give shares as fractions.")
    too_much = treatment.sum(1)[sample] > 1 + _ROUNDING
    shares.refuse(too_much, "a sample whose shares add up to more than 1", "Correct them.")
    rates = table.column(table.need("ctr"))
    highest = float(log.impressions.outcome.max())
    outcome[sample, group] = _up_to(rates, highest, "Give the mean outcome of an impression.")
    outcome[treatment == 0] = np.nan

    user = None
    if (name := log.columns.find(table, "user")) is not None:
        users = table.column(name)
        user, codes = np.empty(len(ids), np.int32), Ids.read(users)[1]
        user[sample] = codes
        users.refuse(user[sample] != codes, "a sample with a second user", "Give each one user.")
    return Samples(_read_histories(histories, log, ids), treatment, outcome, user)


def _read_histories(source: Source, log: Log, samples: Ids) -> Ragged:
    table = open_table(source, "the histories table", ["sample_id", log.columns.item, ITEM_ID])
    codes = []
    for name, known, noun in (
        (table.need("sample_id"), samples, "a sample that the samples table lacks"),
        (log.columns.need(table, "item"), log.items, "an item that the log and the items lack"),
    ):
        column = table.column(name)
        codes.append(known.encode(column))
        column.refuse(codes[-1] < 0, noun, "Correct or remove those rows.")
    return Ragged.from_pairs(codes[0], codes[1], len(samples))


def _one_label(column: Column) -> tuple[Ids, Ints]:
    """The distinct labels, spelled as categories are, and each row's."""
    count = len(column.values)
    names, rows = read_labels(column, np.arange(count, dtype=np.int32), count, "\0")
    column.refuse(rows.lengths != 1, "no name, or several", "Give one in each row.")
    return names, rows.values


def _up_to(column: Column, highest: float, remedy: str) -> Floats:
    numbers = values.numbers(column)
    column.refuse((numbers < 0) | (numbers > highest), f"a value outside 0 to {highest:g}", remedy)
    return numbers
