"""Which column holds what."""

import math
from dataclasses import dataclass
from numbers import Real

from upliftrec.data.impressions import Kind
from upliftrec.data.tables import Source, Table, open_table
from upliftrec.errors import InputError

STANDARD = {
    "user": "user_id",
    "item": "item_id",
    "click": "click",
    "reward": "reward",
    "rating": "rating",
    "slate": "slate_id",
    "time": "timestamp",
    "position": "position",
    "viewed": "viewed",
    "score": "score",
    "category": "category",
}


@dataclass(frozen=True)
class Columns:
    """The names that a log uses, as `Log` documents them. None is the standard name."""

    user: str | None = None
    item: str | None = None
    click: str | None = None
    slate: str | None = None
    time: str | None = None
    position: str | None = None
    viewed: str | None = None
    score: str | None = None
    category: str | None = None
    category_sep: str | None = None
    threshold: float | None = None
    reward: str | None = None
    rating: str | None = None
    features: tuple[str, ...] = ()
    context: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for word in (*STANDARD, "category_sep"):
            if not isinstance(getattr(self, word), str | None):
                raise InputError(f"{word} must be text, not {getattr(self, word)!r}.")
        for word in ("features", "context"):
            names = getattr(self, word) or ()
            names = names.split(",") if isinstance(names, str) else names
            unique = dict.fromkeys(filter(None, (str(name).strip() for name in names)))
            object.__setattr__(self, word, tuple(unique))
        outcomes = [f"--{word}" for word in ("click", "reward", "rating") if getattr(self, word)]
        if len(outcomes) > 1:
            raise InputError(f"{' and '.join(outcomes)} each name the outcome. Give only one.")
        if self.threshold is None:
            if self.rating:
                raise InputError("--rating needs --threshold: the lowest rating that is a like.")
        elif not isinstance(self.threshold, Real) or not math.isfinite(self.threshold):
            raise InputError(f"--threshold must be a finite number, not {self.threshold!r}.")
        elif self.reward:
            raise InputError("--threshold makes clicks, not rewards. Use it with --click instead.")
        else:
            object.__setattr__(self, "threshold", float(self.threshold))

    @property
    def kind(self) -> Kind:
        return "rating" if self.rating else "reward" if self.reward else "click"

    def open(self, source: Source, what: str) -> Table:
        """Open a table that may have any of these columns."""
        named = [getattr(self, word) for word in STANDARD]
        return open_table(source, what, [*named, *STANDARD.values(), *self.features])

    def need(self, table: Table, word: str, strict: bool = False) -> str:
        """The table's column for `word`. Unless `strict`, the standard name will do as well."""
        named = getattr(self, word)
        standard = None if strict and named else STANDARD[word]
        return table.need(named, standard, option=f"--{word}" if strict else None)

    def find(self, table: Table, word: str, strict: bool = False) -> str | None:
        """As `need`, for an optional column. If `strict`, one that was named must be there."""
        named = getattr(self, word)
        if named == "":
            return None
        if named and strict:
            return self.need(table, word, strict)
        found = table.find(named, STANDARD[word])
        if not named and found is not None:
            # With `--rating score`, that column is the outcome and not also the ranker's score.
            others = [getattr(self, other) for other in STANDARD]
            if any(name and table.find(name) == found for name in others):
                return None
        return found
