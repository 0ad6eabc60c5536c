"""What requests and responses hold, and the limits on their size."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from upliftrec.data.limits import MAX_ID_LENGTH, MAX_N
from upliftrec.model.options import Slots

MAX_BODY_BYTES = 4 << 20
MAX_CANDIDATES = 10_000
MAX_RECENT_ROWS = 10_000
MAX_RECENT_COLUMNS = 64
MAX_NEW_ITEMS = 1_000
"""Entries of `categories`."""
MAX_NEW_LABELS = 32
"""Categories in a list for one new item."""
MAX_NEW_LABEL_LENGTH = 256

Id = int | Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
_Label = Annotated[str, Field(max_length=MAX_NEW_LABEL_LENGTH)]
_CANDIDATES = Field(max_length=MAX_CANDIDATES, fail_fast=True)
# Most ids are integers, and a list of one type is checked faster.
_Ids = Annotated[
    Annotated[list[int], _CANDIDATES] | Annotated[list[Id], _CANDIDATES],
    Field(union_mode="left_to_right"),
]
_Labels = Annotated[list[_Label | int], Field(max_length=MAX_NEW_LABELS, fail_fast=True)]
_Cells = Annotated[
    list[bool | int | float | str | None], Field(max_length=MAX_RECENT_ROWS, fail_fast=True)
]
_Limits = Annotated[dict[str, Slots], Field(max_length=MAX_N)] | Slots | None


class Options(BaseModel):
    """Each one that is left out takes the server's default.

    There is no `policy`, because naming one imports code.
    """

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    user_id: Id
    n: int | None = Field(None, ge=1, le=MAX_N)
    """Items in the list."""
    pinned: list[Id] | None = Field(None, max_length=MAX_N)
    """Ids of items that the list must hold."""
    exclude: Literal["clicked", "seen", "none"] | None = None
    """What to leave out. /recommend leaves out clicked items, and /rerank nothing."""
    strength: float | None = Field(None, ge=0, le=100)
    """How much of the estimated effect to act on. 0 keeps the ranker's list."""
    max_shift: Slots | None = None
    """The most slots that a category may gain or lose."""
    explore: float | None = Field(None, ge=0, le=100)
    """Posterior standard deviations added to each interest."""
    jitter: float | None = Field(None, ge=0, le=1)
    """The probability that a coin moves one slot. Log the `jitter` that comes back."""
    seed: int | None = Field(None, ge=0, lt=2**63)
    """The seed of that coin."""

    def keywords(self) -> dict[str, Any]:
        """What the request gave, under the names that `UpliftRec` has for it."""
        given = {name: getattr(self, name) for name in self.model_fields_set - {"user_id"}}
        return {name: value for name, value in given.items() if value is not None}


class RecommendQuery(Options):
    user_id: str = Field(min_length=1, max_length=MAX_ID_LENGTH)
    pinned: list[str] | None = Field(None, max_length=MAX_N)  # type: ignore[assignment]
    """Ids of items that the list must hold. Repeat the parameter for each."""


class RerankRequest(Options):
    """One user's candidates, in any order."""

    model_config = ConfigDict(
        strict=True,
        json_schema_extra={
            "examples": [{"user_id": 7, "item_ids": [4, 8, 15], "scores": [0.9, 0.7, 0.2], "n": 2}]
        },
    )

    item_ids: _Ids
    scores: list[float] = Field(max_length=MAX_CANDIDATES, fail_fast=True)
    """The ranker's score of each item."""
    score_kind: Literal["rank", "value"] | None = None
    """Whether the scores only give an order, or are non-negative expected values."""
    recent: dict[str, _Cells] | None = Field(None, max_length=MAX_RECENT_COLUMNS)
    """The user's impressions since the fit, as the log's columns: `item_id`, `click` and so on."""
    categories: dict[str, _Label | int | _Labels] | None = Field(None, max_length=MAX_NEW_ITEMS)
    """By item id, the categories of candidates that the model does not know."""
    min_slots: _Limits = None
    """The fewest slots for each category named."""
    max_slots: _Limits = None
    """The most slots for each category named. A bare number, or the name "*", covers the rest."""


class Recommended(BaseModel):
    """One list. Each array has an entry for each of its items, in order."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    item_ids: list[int | str]
    scores: list[float]
    categories: list[str]
    jitter: list[int] | None = None
    """The marks to log, if jitter is on."""
    unknown_user: bool
    """Whether the user got the population's estimates."""
    model: str
    """The start of the SHA-256 of the model file that made the list."""


class Reranked(Recommended):
    """One list, with the ranker's scores."""

    original_ranks: list[int]
    unknown_items: int
    """How many of the candidates the model does not know."""


class Health(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    status: Literal["ok"]
    model: str
    """The start of the SHA-256 of the model file that is serving."""
    stale: bool
    """Whether a newer model or catalogue was refused. The server's log says why."""


class Problem(BaseModel):
    detail: str
