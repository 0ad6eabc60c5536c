"""What requests and responses hold, and the limits on their size."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Json, create_model
from pydantic_core import to_json

from upliftrec.data.limits import MAX_ID_LENGTH, MAX_N
from upliftrec.ranking.options import (
    OPTIONS,
    Context,
    ItemIds,
    Option,
    Pins,
    Shown,
    SlotLimits,
    Time,
)
from upliftrec.ranking.plan import bounded
from upliftrec.ranking.written import is_repeated, parse_repeated

MAX_BODY_BYTES = 4 << 20
MAX_CANDIDATES = 10_000
MAX_RECENT_ROWS = 10_000
MAX_RECENT_COLUMNS = 64
MAX_RECENT_ENTRIES = 100_000
"""In all the lists of `recent`, where it has one row for each request."""
MAX_NEW_ITEMS = 1_000
"""Entries of `categories`."""
MAX_NEW_LABELS = 32
"""Categories in a list for one new item."""
MAX_NEW_LABEL_LENGTH = 256
MAX_COLUMNS = 16
"""Entries of `facets`, and of `context`."""

Id = int | Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
_Label = Annotated[str, Field(max_length=MAX_NEW_LABEL_LENGTH)]
_TimeText = Annotated[str, Field(max_length=64)]
_CANDIDATES = Field(max_length=MAX_CANDIDATES, fail_fast=True)
# Most ids are integers, and a list of one type is checked faster.
_Ids = Annotated[
    Annotated[list[int], _CANDIDATES] | Annotated[list[Id], _CANDIDATES],
    Field(union_mode="left_to_right"),
]
_Labels = Annotated[list[_Label | int], Field(max_length=MAX_NEW_LABELS, fail_fast=True)]
_Cell = bool | int | float | str | None
_ROWS = Field(max_length=MAX_RECENT_ROWS, fail_fast=True)
_Cells = Annotated[list[_Cell | Annotated[list[_Cell], _ROWS]], _ROWS]
"""A row may be a request, with a list in its cell."""


def _bounded_lists(recent: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """A cell of text may be a list too, so it is separators that are counted."""
    if len(text := to_json(recent)) > MAX_RECENT_ENTRIES:
        separators = sum(map(text.count, (b",", b" ", b"|", b";", b"\\")))
        if separators > MAX_RECENT_ENTRIES + sum(map(len, recent.values())):
            raise ValueError(f"its lists are beyond the limit of {MAX_RECENT_ENTRIES:,} entries")
    return recent


_Recent = Annotated[
    dict[str, _Cells], Field(max_length=MAX_RECENT_COLUMNS), AfterValidator(_bounded_lists)
]
_Value = bool | int | float | _Label | None
_Values = (
    Annotated[dict[str, _Value], Field(max_length=MAX_NEW_ITEMS)]
    | Annotated[list[_Value], _CANDIDATES]
)


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    user_id: Id | None
    """Null for an anonymous visitor."""

    def keywords(self) -> dict[str, Any]:
        """What the request gave, under the names that `UpliftRec` has for it."""
        given = {name: getattr(self, name) for name in self.model_fields_set - {"user_id"}}
        return {name: value for name, value in given.items() if value is not None}


def _with_options(in_query: bool) -> Any:
    """A request with a field for each list option. One left out takes the server's default."""
    declared: dict[str, Any] = {
        name: (kind | None, Field(None, description=option.help))
        for name, option in OPTIONS.items()
        if (kind := _wire_type(option, in_query)) is not None
    }
    return create_model("Options", __base__=_Request, **declared)


def _wire_type(option: Option, in_query: bool) -> Any:
    """How the option is written in a body or in the query of /recommend, or None if it is not."""
    if not option.over_http or (in_query and option.needs_candidates):
        return None
    if in_query and is_repeated(option):
        return Annotated[list[str], Field(max_length=MAX_N)]
    if option.takes(ItemIds) or option.takes(Shown):
        return _Ids
    if option.takes(Pins):
        few = Field(max_length=MAX_N)
        return Annotated[dict[str, int | None], few] | Annotated[list[Id], few]
    if option.takes(Context):
        return Annotated[dict[str, _Value], Field(max_length=MAX_COLUMNS)]
    if option.takes(Time):
        return _TimeText if in_query else float | _TimeText
    if option.takes(SlotLimits):
        count = bounded(option, int)
        by_name: Any = Annotated[dict[str, count], Field(max_length=MAX_N)]  # type: ignore[valid-type]
        return by_name | count
    return bounded(option, next((x for x in (int, float) if option.takes(x)), None))


_QueryOptions: Any = _with_options(in_query=True)
_BodyOptions: Any = _with_options(in_query=False)


class RecommendQuery(_QueryOptions):
    """An option that takes several values is repeated for each, as on the command line."""

    user_id: str = Field(max_length=MAX_ID_LENGTH)
    """Empty for an anonymous visitor."""
    recent: Json[_Recent] | None = None
    """The user's impressions since the fit, as the JSON that /rerank takes."""

    def keywords(self) -> dict[str, Any]:
        given = super().keywords()
        for name in given.keys() & OPTIONS.keys():
            if is_repeated(OPTIONS[name]):
                given[name] = parse_repeated(OPTIONS[name], given[name], name)
        return given


class _WithNews(BaseModel):
    """What a request may tell of that came after the fit."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    recent: _Recent | None = None
    """The user's impressions since the fit, as the log's columns: `item_id`, `click` and so on."""
    categories: dict[str, _Label | int | _Labels] | None = Field(None, max_length=MAX_NEW_ITEMS)
    """By item id, the categories of items that the model does not know."""


class RerankRequest(_WithNews, _BodyOptions):
    """One user's candidates, in any order. An option left out takes the server's default."""

    model_config = ConfigDict(
        strict=True,
        json_schema_extra={
            "examples": [{"user_id": 7, "item_ids": [4, 8, 15], "scores": [0.9, 0.7, 0.2], "n": 2}]
        },
    )

    item_ids: _Ids
    scores: list[float] = Field(max_length=MAX_CANDIDATES, fail_fast=True)
    """The ranker's score of each item."""
    facets: dict[str, _Values] | None = Field(None, max_length=MAX_COLUMNS)
    """By facet, the values that the model lacks: by item id, or one for each candidate."""
    slate_id: Id | None = None
    """The request's id, which jitter's coin follows from."""


class PredictRequest(_WithNews, _Request):
    """Items to score for one user."""

    model_config = ConfigDict(
        strict=True, json_schema_extra={"examples": [{"user_id": 7, "item_ids": [4, 8, 15]}]}
    )

    item_ids: Annotated[list[Id], _CANDIDATES] = Field(min_length=1)
    at: float | _TimeText | None = None
    """When the items would be shown."""
    context: dict[str, _Value] | None = Field(None, max_length=MAX_COLUMNS)
    """Where they would be shown."""


class Predicted(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    predictions: list[float | None]
    """The expected outcome of each item, in the order given."""
    unknown_user: bool
    unknown_items: int
    model: str


class Recommended(BaseModel):
    """One list. Each array has an entry for each of its items, in order."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    item_ids: list[int | str]
    scores: list[float]
    categories: list[str]
    jitter: list[int] | None = None
    """The marks to log, if jitter is on."""
    trial: str | None = None
    """The arm to log, if a trial is on."""
    unmet_rules: list[str] | None = None
    """The options that the list fails to meet, if the rules could not all be met."""
    unknown_user: bool
    """Whether the user got the population's estimates."""
    model: str
    """The start of the SHA-256 of the model file that made the list."""


class Reranked(Recommended):
    """One list, with the ranker's scores."""

    original_ranks: list[int]
    unknown_items: int
    """How many of the candidates the model does not know."""
    off_scale: bool
    """Whether the scores were not on the log's scale, so that only their order was used."""


class Health(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    status: Literal["ok"]
    model: str
    """The start of the SHA-256 of the model file that is serving."""
    stale: bool
    """Whether a newer model or catalogue was refused. The server's log says why."""


class Problem(BaseModel):
    detail: str
