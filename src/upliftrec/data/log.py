"""An impression log, read and checked."""

import logging
from collections.abc import Sequence

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data import values
from upliftrec.data.columns import WORDS, Columns
from upliftrec.data.features import Feature, one_hot
from upliftrec.data.forks import require_polars
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.items import build_items
from upliftrec.data.layouts.opening import no_rows, open_log
from upliftrec.data.ragged import Ragged
from upliftrec.data.rows import ClickRowsError, LogReader, as_events
from upliftrec.data.sources import with_clicks
from upliftrec.data.suggestions import point_out_twins, suggest_columns
from upliftrec.data.tables import Source
from upliftrec.data.training import Training
from upliftrec.data.visitors import Tally, read_optional_ids, recoded
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")


class Log:
    """An impression log, and optionally a table of the items.

    The log has one row for each item served, or for each request with a list of its items, or it
    is a stream of impression and click events. Each table is a path (CSV, TSV, JSON Lines or
    Parquet), a glob or a list of paths, a Polars, pandas or Arrow table, or a dict of columns. The
    keywords name columns that do not have the standard names, and "" ignores an optional column
    that does.

    The rows of each slate with no user are an anonymous visitor. `users` holds only real ids, and
    in `impressions` the visitors come after them.

    Args:
        impressions: The log: `user_id`, `item_id` and `click`, and optionally `slate_id`,
            `timestamp`, `position`, `viewed`, `score`, `jitter` and `trial`.
        items: `item_id`, and optionally `category`. Without it, the log's own `category` is used.
        clicks: Clicks that were logged apart: `item_id`, and `slate_id` or else `user_id` and
            `timestamp`.
        category_sep: What separates several categories in one cell, in place of `|`.
        threshold: A value of this or more is a click.
        reward: In place of `click`, a non-negative outcome such as watch time.
        rating: In place of `click`, ratings of items that users chose. Needs `threshold`.
        features: Columns of the items table for the model to learn from.
        context: Columns of the log for the estimate to adjust for.
        facets: Columns of the items table that users may tire of, such as creator or brand. Each
            has one value for an item, or none.
        event: In a stream of events, the column that says what each row is.
        impression_event: Its values that mean an impression, unless they are the usual words.
        click_event: Those that mean a click.

    >>> log = Log({"user_id": ["b", "a", "a"], "item_id": [7, 7, 9], "click": [0, 1, 0]})
    >>> log
    Log(3 impressions, 2 users, 2 items, no categories)
    """

    def __init__(
        self,
        impressions: Source,
        items: Source | None = None,
        *,
        clicks: Source | None = None,
        user: str | None = None,
        item: str | None = None,
        click: str | None = None,
        slate: str | None = None,
        time: str | None = None,
        position: str | None = None,
        viewed: str | None = None,
        score: str | None = None,
        category: str | None = None,
        category_sep: str | None = None,
        threshold: float | None = None,
        reward: str | None = None,
        rating: str | None = None,
        features: str | Sequence[str] | None = None,
        context: str | Sequence[str] | None = None,
        facets: str | Sequence[str] | None = None,
        event: str | None = None,
        impression_event: str | Sequence[str] | None = None,
        click_event: str | Sequence[str] | None = None,
    ) -> None:
        require_polars()
        columns = Columns(**{word: x for word, x in locals().items() if word in WORDS})
        reader = LogReader(with_clicks(impressions, clicks), columns, strict=True)
        try:
            self._read(reader, items)
        except ClickRowsError:
            self._read(
                LogReader(reader.table, as_events(reader.table, columns), strict=True), items
            )

    def _read(self, reader: LogReader, items: Source | None) -> None:
        self.columns, items = reader.columns, reader.described if items is None else items
        self.name = reader.table.name
        self.library = reader.table.library
        logged, item_codes = reader.items()
        if not len(item_codes):
            raise no_rows(reader.table)
        people, user_codes = reader.people(item_codes)
        self.users = people.users
        self.items, self.catalog, self.categories, self.features, self.facets = build_items(
            self.columns, logged, item_codes, reader.table, items
        )
        if self.items is not logged:
            item_codes = self.items.find(logged)[item_codes]
        self.contexts = reader.learn_contexts()
        self.impressions = reader.impressions(
            user_codes, len(people), item_codes, len(self.items), self.contexts
        )
        Tally.of(self.impressions, len(self.users)).report(self.name)
        self.used = reader.used
        """The name of the column that was read for each keyword, such as "slate"."""
        point_out_twins(self.categories)
        suggest_columns(reader.table, self.columns, self.used)

    def __len__(self) -> int:
        return len(self.impressions)

    def __repr__(self) -> str:
        return f"Log({self.summary})"

    @property
    def summary(self) -> str:
        categories = f"{len(self.categories):,}" if self.catalog.categorised else "no"
        return (
            f"{len(self):,} impressions, {len(self.users):,} users, "
            f"{len(self.items):,} items, {categories} categories"
        )

    def training(
        self,
        seed: int = 0,
        user_features: Source | None = None,
        random_log: Source | None = None,
        validation: Source | None = None,
    ) -> Training:
        """The arrays that methods and backends learn from. See `UpliftRec.fit` for the tables."""
        self._require_both_outcomes()
        return Training(
            self.impressions,
            self.catalog,
            seed,
            None if user_features is None else self._user_features(user_features),
            None if random_log is None else self.align(random_log, "the random log"),
            None if validation is None else self.clicks(validation, "the validation table"),
            self.contexts,
        )

    def align(self, source: Source, what: str = "the other log") -> Impressions:
        """Another log in this one's codes, less its visitors and the ids that this one lacks."""
        reader = LogReader(source, self.columns, what)
        user, item = self.codes(reader.table.name, reader.users(), reader.items())
        n_users = self.impressions.n_users
        return reader.impressions(user, n_users, item, len(self.items), self.contexts)

    def clicks(self, source: Source, what: str = "the clicks") -> Ragged:
        """Each user's clicked items in another table. With no outcome column, every row counts."""
        table = open_log(source, self.columns, what, lone_clicks=True).table
        if self.columns.find(table, self.columns.kind) is not None:
            return self.align(table).clicked()
        names = [self.columns.need(table, word) for word in ("user", "item")]
        table.prefetch(names, names)
        users, items = (table.column(name, repetitive=True) for name in names)
        user, item = self.codes(table.name, read_optional_ids(users), Ids.read(items))
        known = (user >= 0) & (item >= 0)
        if (click := table.find("click")) is not None:
            known &= values.clicks(table.column(click))
        return Ragged.from_pairs(user[known], item[known], self.impressions.n_users)

    def codes(
        self, name: str, users: tuple[Ids, Ints], items: tuple[Ids, Ints]
    ) -> tuple[Ints, Ints]:
        """The codes here of another table's rows, given its own coding of them. -1 is unknown."""
        self.users.require_overlap(users[0], name, "user")
        self.items.require_overlap(items[0], name)
        user, item = recoded(users[1], users[0], self.users), self.items.find(items[0])[items[1]]
        if unknown := np.count_nonzero((user < 0) | (item < 0)):
            anonymous = np.count_nonzero(users[1] < 0)
            logger.warning(
                f"{name}: left out {unknown:,} of {len(user):,} rows, "
                "whose user or item the log does not have."
                + (f" That includes {anonymous:,} with no user." if anonymous else "")
            )
        return user, item

    def _user_features(self, source: Source) -> Ragged:
        table = self.columns.open(source, "the table of user features")
        user = self.columns.need(table, "user")
        names = sorted(table.need(name) for name in table.header if name and name != user)
        if not names:
            raise InputError(f"{table.name} has only user ids. Add a column for each feature.")
        table.prefetch([user, *names])
        ids, codes = Ids.read(table.column(user))
        if not len(ids):
            raise InputError(f"{table.name} has no rows. It needs one for each user.")
        self.users.require_overlap(ids, table.name, "user")
        columns = [table.column(name) for name in names]
        features = [Feature.learn(x.values.name, x, several=True) for x in columns]
        return one_hot(features, columns, self.users.find(ids)[codes], self.impressions.n_users)

    def _require_both_outcomes(self) -> None:
        outcome = self.impressions.outcome
        if outcome.max() > 0 and (self.columns.reward or outcome.min() == 0):
            return
        if self.columns.reward:
            raise InputError(
                f"{self.name} has no reward above 0. Check the column of {spelled('reward')}."
            )
        found = "only clicks" if outcome.max() > 0 else "no clicks"
        remedy = "Log every item served, clicked or not."
        if self.columns.threshold is not None:
            given = spelled("threshold", self.columns.threshold)
            remedy = f"Check {given} against the column's values."
        raise InputError(f"{self.name} has {found}, and the method needs both outcomes. {remedy}")
