"""Code the context of a request as the log's was coded."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.facets import label_of
from upliftrec.data.features import Feature
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.plain import FEW, short_list
from upliftrec.data.tables import Column, open_table, shown
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")

UNKNOWN, _EMPTY = -1, -2
_PLAIN = {str, int, float, bool, type(None)}


def code_context(features: Sequence[Feature], given: Any) -> Ints | None:
    """A code for each of `features`, from values by name (int32). None if there are no features."""
    if type(given) is not dict and not isinstance(given, Mapping):
        raise InputError(
            f"{spelled('context')} must give a value for each column by name, not {shown(given)}."
        )
    if not features:
        return None
    codes, names = [UNKNOWN] * len(features), [feature.name for feature in features]
    for name, value in given.items():
        k = names.index(name) if name in names else _place(names, name)
        if (code := _code(features[k], value)) >= 0:
            codes[k] = code + sum(map(len, features[:k]))
    return np.array(codes, np.int32)


def encode_context(feature: Feature, column: Column) -> Ints:
    """As `Feature.encode`, and without Polars for the few plain values of a request."""
    given = column.given
    is_few = type(given) is np.ndarray and given.dtype.kind in "biuf" and len(given) <= FEW
    cells = short_list(given.tolist() if is_few else given)
    if cells is not None and column.table.typed and set(map(type, cells)) <= _PLAIN:
        with suppress(InputError):  # Below, a refusal names the row.
            codes = {cell: _code(feature, cell) for cell in set(cells)}
            return np.array([codes[cell] for cell in cells], np.int32)
    return feature.encode(column)


def read_contexts(
    features: Sequence[Feature], columns: Sequence[Column | None], owner: Ints, n_owners: int,
    default: Ints | None,
) -> Ints | None:  # fmt: skip
    """Owners by features, from the owners' rows, or None if nothing gives any (int32).

    `default` is for what the rows leave empty. An owner whose rows disagree has none.
    """
    if default is None and not any(columns):
        return None
    codes = np.full((n_owners, len(features)), UNKNOWN if default is None else default, np.int32)
    starts = accumulate(map(len, features), initial=0)
    for k, (feature, column, start) in enumerate(zip(features, columns, starts, strict=False)):
        if column is None:
            continue
        cells, held = feature.encode(column), np.full(n_owners, _EMPTY, np.int32)
        cells[column.values.is_null().to_numpy()] = _EMPTY
        np.maximum.at(held, owner, cells)
        mixed = np.unique(owner[(cells != _EMPTY) & (cells != held[owner])])
        if len(mixed):
            logger.warning(
                f"{column}: {len(mixed):,} of {n_owners:,} lists have several values, and so are "
                "given none. Give each request a slate id of its own."
            )
        held[mixed] = UNKNOWN
        codes[:, k] = np.select([held >= 0, held == UNKNOWN], [held + start, UNKNOWN], codes[:, k])
    return codes


def _place(names: list[str], name: object) -> int:
    for k, known in enumerate(names):
        if plain_name(known) == plain_name(str(name)):
            return k
    raise InputError(
        f"{spelled('context')} names {shown(name)}, and the model's context is "
        f"{', '.join(map(shown, names))}. Check the spelling."
    )


def _code(feature: Feature, value: Any) -> int:
    """Text and numbers go without Polars."""
    if value is None:
        return UNKNOWN
    if isinstance(value, str | int | float | np.number):
        if feature.levels is not None:
            return feature.levels.by_text.get(label_of(value), UNKNOWN)
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return int(np.searchsorted(feature.edges, number))  # type: ignore[arg-type]
    if np.iterable(value) and not isinstance(value, str):
        raise InputError(f"The context {shown(feature.name)} takes one value, not {shown(value)}.")
    table = open_table({feature.name: [value]}, "the context")
    return int(feature.encode(table.column(feature.name))[0])
