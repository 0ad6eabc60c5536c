"""What became of a log's clicks, and of its other events."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from upliftrec.data.tables import shown
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")


@dataclass(frozen=True)
class Events:
    """Those of a log's parts add up."""

    clicks: int = 0
    unmatched: int = 0
    others: Counter[str] = field(default_factory=Counter)
    """The rows of each kind that is neither an impression nor a click."""

    def __add__(self, more: Self) -> Self:
        clicks, unmatched = self.clicks + more.clicks, self.unmatched + more.unmatched
        return type(self)(clicks, unmatched, self.others + more.others)

    def report(self, name: str, strict: bool) -> None:
        """Count what was left out. If `strict`, most clicks must have found their impression."""
        found = f"{name}: {self.unmatched:,} of {self.clicks:,} clicks match no impression"
        if strict and self.unmatched > self.clicks / 2:
            raise InputError(
                f"{found}. A click needs its impression's item, and its slate or else its user and "
                "no earlier time. Check that both have the same ids and time zone. If each row is "
                f"an impression, give it a column of 0 and 1, and {spelled('event', '')}."
            )
        if self.unmatched:
            logger.warning(f"{found}, and were left out.")
        if self.others:
            kinds = sorted(self.others.items(), key=lambda kind: (-kind[1], kind[0]))
            listed = ", ".join(f"{count:,} of {shown(kind)}" for kind, count in kinds[:8])
            logger.warning(
                f"{name}: passed over events that are neither impressions nor clicks: {listed}"
                f"{', ...' * (len(kinds) > 8)}. To count any, list it in "
                f"{spelled('impression_event')} or {spelled('click_event')}."
            )
