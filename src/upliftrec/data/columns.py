"""Which column holds what. The command line reads this module, so it imports nothing heavy.

A field of `Columns` declares a keyword. The command's options and the readers follow from it.
Type checkers need it spelled out in `ColumnKeywords` and in `Log`, and a test keeps those equal.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict, TypeVar

from upliftrec.errors import InputError
from upliftrec.spelling import spelled

if TYPE_CHECKING:
    from upliftrec.data.impressions import Kind
    from upliftrec.data.tables import Source, Table

Call = TypeVar("Call", bound=Callable[..., Any])


class Word(NamedTuple):
    """A keyword that says how a log is laid out."""

    help: str
    standard: str | None = None
    """If it names one column, the name that the column has by default."""
    role: str = ""
    """An "outcome", an "optional" column of each impression, or a "list" of columns."""
    metavar: str = "COLUMN"
    kind: type = str
    """What the command line reads it as."""


def _word(*parts: Any, **more: Any) -> Any:
    word = Word(*parts, **more)
    return field(default=() if word.role == "list" else None, metadata={"word": word})


@dataclass(frozen=True)
class Columns:
    """The names that a log uses, as `Log` documents them. None is the standard name."""

    user: str | None = _word("User ids", "user_id")
    item: str | None = _word("Item ids in every table", "item_id")
    click: str | None = _word("Clicks", "click", "outcome")
    slate: str | None = _word("The request or page", "slate_id", "optional")
    time: str | None = _word("Times", "timestamp", "optional")
    position: str | None = _word("Places in the slate", "position", "optional")
    viewed: str | None = _word("Whether the item was scrolled into view", "viewed", "optional")
    score: str | None = _word("The ranker's scores", "score", "optional")
    category: str | None = _word("Categories", "category")
    category_sep: str | None = _word("What separates categories, in place of |", metavar="TEXT")
    threshold: float | None = _word("A value of X or more is a click", metavar="X", kind=float)
    reward: str | None = _word("A non-negative outcome such as watch time", "reward", "outcome")
    rating: str | None = _word("Ratings, which need a threshold", "rating", "outcome")
    features: tuple[str, ...] = _word("Item columns to learn from", role="list", metavar="A,B")
    context: tuple[str, ...] = _word("Log columns to adjust for", role="list", metavar="A,B")
    facets: tuple[str, ...] = _word(
        "Item columns that users may tire of, such as creator", role="list", metavar="A,B"
    )
    event: str | None = _word("In a stream of events, the column that says what each row is")
    impression_event: tuple[str, ...] = _word(
        "The events that are impressions", role="list", metavar="A,B"
    )
    click_event: tuple[str, ...] = _word("The events that are clicks", role="list", metavar="A,B")

    def __post_init__(self) -> None:
        for word, declared in WORDS.items():
            value = getattr(self, word)
            if declared.role == "list":
                value = str(value) if isinstance(value, int) else value
                names = value.split(",") if isinstance(value, str) else value or ()
                unique = dict.fromkeys(filter(None, (str(name).strip() for name in names)))
                object.__setattr__(self, word, tuple(unique))
            elif declared.kind is str and not isinstance(value, str | None):
                raise InputError(f"{spelled(word)} must be text, not {value!r}.")
        outcomes = [spelled(word) for word in OUTCOMES if getattr(self, word)]
        if len(outcomes) > 1:
            raise InputError(f"{' and '.join(outcomes)} each name the outcome. Give only one.")
        threshold = spelled("threshold")
        if self.threshold is None:
            if self.rating:
                raise InputError(
                    f"{spelled('rating')} needs {threshold}: the lowest rating that is a like."
                )
        elif not isinstance(self.threshold, Real) or not math.isfinite(self.threshold):
            raise InputError(f"{threshold} must be a finite number, not {self.threshold!r}.")
        elif self.reward:
            raise InputError(
                f"{threshold} makes clicks, not rewards. Use it with {spelled('click')} instead."
            )
        else:
            object.__setattr__(self, "threshold", float(self.threshold))

    def updated(self, keywords: Mapping[str, Any]) -> Self:
        """A copy with a caller's `ColumnKeywords`."""
        if unknown := keywords.keys() - WORDS.keys():
            raise InputError(
                f"There is no option '{min(unknown)}'. Columns are named by: {', '.join(WORDS)}."
            )
        return replace(self, **keywords)

    @property
    def kind(self) -> "Kind":
        return "rating" if self.rating else "reward" if self.reward else "click"

    @property
    def outcomes(self) -> str:
        """What messages call the positive outcomes."""
        return {"click": "clicks", "reward": "rewards", "rating": "likes"}[self.kind]

    @property
    def rate(self) -> str:
        """What results call the expected outcome of an impression."""
        return "reward" if self.reward else "ctr"

    @property
    def names(self) -> list[str]:
        """Every name that a column to be read may have."""
        named = [*(getattr(self, word) for word in STANDARD), self.event]
        lists = [*self.features, *self.facets, *self.context]
        return [*filter(None, named), *STANDARD.values(), *lists]

    def open(self, source: "Source", what: str, others: Sequence[str] = ()) -> "Table":
        """Open a table that may have any of these columns, and `others`."""
        from upliftrec.data.tables import open_table

        return open_table(source, what, [*self.names, *others])

    def need(self, table: "Table", word: str, strict: bool = False) -> str:
        """The table's column for `word`. Unless `strict`, the standard name will do as well."""
        named = getattr(self, word)
        standard = None if strict and named else STANDARD[word]
        return table.need(named, standard, keyword=word if strict else None)

    def find(self, table: "Table", word: str, strict: bool = False) -> str | None:
        """As `need`, for an optional column. If `strict`, one that was named must be there."""
        named = getattr(self, word)
        if named == "":
            return None
        if named and strict:
            return self.need(table, word, strict)
        found = table.find(named, STANDARD[word])
        if not named and found is not None:
            # With `rating="score"`, that column is the outcome and not also the ranker's score.
            others = [getattr(self, other) for other in STANDARD]
            if any(name and table.find(name) == found for name in others):
                return None
        return found


class ColumnKeywords(TypedDict, total=False):
    """The fields of `Columns`, as a caller may give them."""

    user: str | None
    item: str | None
    click: str | None
    slate: str | None
    time: str | None
    position: str | None
    viewed: str | None
    score: str | None
    category: str | None
    category_sep: str | None
    threshold: float | None
    reward: str | None
    rating: str | None
    features: str | Sequence[str] | None
    context: str | Sequence[str] | None
    facets: str | Sequence[str] | None
    event: str | None
    impression_event: str | Sequence[str] | None
    click_event: str | Sequence[str] | None


WORDS: dict[str, Word] = {x.name: x.metadata["word"] for x in fields(Columns)}
STANDARD = {word: x.standard for word, x in WORDS.items() if x.standard}
OUTCOMES = tuple(word for word, x in WORDS.items() if x.role == "outcome")
OPTIONAL = tuple(word for word, x in WORDS.items() if x.role == "optional")
USER_ID, ITEM_ID, SLATE_ID = STANDARD["user"], STANDARD["item"], STANDARD["slate"]
"""Results have these names, whatever the log's were."""


def takes_columns(call: Call) -> Call:
    """List a call's `**columns: Unpack[ColumnKeywords]` one by one, for `help` and notebooks."""
    signature = inspect.signature(call)
    *own, _ = signature.parameters.values()
    words = [
        inspect.Parameter(word, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for word, kind in ColumnKeywords.__annotations__.items()
    ]
    call.__signature__ = signature.replace(parameters=own + words)  # type: ignore[attr-defined]
    return call
