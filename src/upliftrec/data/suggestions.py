"""Point out what may be slips: columns that were not read, and names that nearly match."""

import logging
import unicodedata
from collections.abc import Mapping

from upliftrec.data.columns import Columns
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.ids import Ids
from upliftrec.data.tables import Table, shown
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")

# The likeliest first, as `plain_name` spells them.
_LIKELY = {
    "slate": "requestid reqid impressionid rankingid recommendationid listid pageviewid pageid "
    "queryid searchid slate request",
    "time": "time ts datetime eventtime eventtimestamp impressiontime requesttime servedat "
    "createdat timems date",
    "position": "rank pos slot place itemrank itemposition displayposition",
    "viewed": "seen inview visible isviewed",
    "score": "pctr prediction relevance rankerscore modelscore rankscore",
}


def suggest_columns(table: Table, columns: Columns, used: Mapping[str, str]) -> None:
    """`used` holds the column that was read for each keyword."""
    taken = {*used.values(), *map(table.find, (*columns.context, *columns.features))}
    spare = {plain_name(name): name for name in table.header if name not in taken}
    found = {
        word: likely[0]
        for word, names in _LIKELY.items()
        if word not in used and getattr(columns, word) is None
        if (likely := [spare[name] for name in names.split() if name in spare])
    }
    if found:
        logger.warning(
            f"{table.name}: did not use {', '.join(map(shown, found.values()))}. If the names mean "
            f"what they seem to, add {' '.join(spelled(word, x) for word, x in found.items())}."
        )


def point_out_twins(categories: Ids) -> None:
    """Names that differ only in case, width or a final full stop. They may be meant to."""
    seen: dict[str, str] = {}
    for name in categories.words:
        key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if (twin := seen.setdefault(key, name)) != name:
            logger.warning(
                f"The categories {shown(twin)} and {shown(name)} are kept apart. "
                "If they are one, spell them alike."
            )
            return
