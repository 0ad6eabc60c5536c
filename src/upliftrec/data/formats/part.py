"""One file of a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

Wanted = Mapping[str, pl.Categorical | None]
"""Columns by name. Text may come in the Categorical that is given for it."""
FIRST_ROWS = 100


class Part:
    path: Path
    header: list[str]
    typed = True
    """False where values arrive as text, or as the integers that it spells, whatever they mean."""
    together = True
    """Whether to read all the columns at once, which saves time, or each alone to save memory."""

    def read(self, wanted: Wanted) -> dict[str, pl.Series]:
        raise NotImplementedError

    def first(self, name: str) -> list[Any]:
        """Some of the first values of a column, which show what it holds."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def row_number(self, index: int) -> int:
        return index + 1


def private_categorical() -> pl.Categorical:
    """Four bytes a row however long the text, in a dictionary that no other column shares."""
    return pl.Categorical(pl.Categories.random())
