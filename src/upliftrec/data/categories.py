"""The names of categories, which may grow after a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.labels import Labels, membership, with_default
from upliftrec.data.ragged import Ragged


class Combinations(NamedTuple):
    """The category names of some items, with each distinct combination given once."""

    names: Sequence[Sequence[str]]
    of_item: Ints

    @classmethod
    def of(cls, labels: Labels) -> Self:
        ids, rows = with_default(labels)
        distinct, names = membership(rows, len(ids)), ids.series.to_list()
        sets = (distinct.sets[row].tolist() for row in range(len(distinct.sets)))
        return cls([[names[code] for code in codes] for codes in sets], distinct.set_of)


@dataclass(frozen=True)
class Categories:
    """Category names by code, and the combinations of them that items have."""

    names: tuple[str, ...]
    sets: Ragged

    @cached_property
    def code(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}

    @cached_property
    def labels(self) -> pl.Series:
        """Each combination as lists show it: `a|b`."""
        names = pl.Series(self.names, dtype=pl.String).gather(self.sets.values)
        frame = pl.DataFrame({"set": self.sets.rows, "name": names})
        return frame.group_by("set", maintain_order=True).agg(pl.col("name").str.join("|"))["name"]

    def label(self, row: int) -> str:
        return "|".join(self.names[code] for code in self.sets[row])

    def members(self, set_of: Ints) -> Membership:
        return Membership(set_of, self.sets, len(self.names))

    def extend(self, combinations: Sequence[Sequence[str]]) -> tuple[Self, Ints]:
        """Add combinations of names, and say which rows they take. New names get the next codes."""
        new = sorted({name for names in combinations for name in names if name not in self.code})
        code = (
            self.code | {name: len(self.names) + k for k, name in enumerate(new)}
            if new
            else self.code
        )
        added = [sorted(code[name] for name in names) for names in combinations]
        ends = list(accumulate(map(len, added), initial=len(self.sets.values)))[1:]
        sets = Ragged(
            np.concatenate([self.sets.indptr, np.array(ends, np.int64)]),
            np.concatenate([self.sets.values, np.array([x for xs in added for x in xs], np.int32)]),
        )
        rows = np.arange(len(self.sets), len(sets), dtype=np.int32)
        return type(self)((*self.names, *new), sets), rows

    def adopt(self, items: Combinations) -> tuple[Self, Ints]:
        """As `extend`, and say which row each of the items takes."""
        categories, added = self.extend(items.names)
        return categories, added[items.of_item]
