"""A simulated world, as tables in and out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import takewhile
from typing import Any, Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import map_threads, spans
from upliftrec.data.forks import require_polars
from upliftrec.data.ragged import Ragged
from upliftrec.data.tables import Source
from upliftrec.errors import InputError
from upliftrec.presets import PRESETS
from upliftrec.progress import track
from upliftrec.simulation import oracle, ranker
from upliftrec.simulation.curves import true_curves
from upliftrec.simulation.history import Serve, log_parts
from upliftrec.simulation.past import Past
from upliftrec.simulation.settings import WorldSettings
from upliftrec.simulation.tables import Served, lists_table, read_lists
from upliftrec.simulation.truth import Truth
from upliftrec.simulation.visits import Visits, day_seconds, day_start, logged_day

Table = pl.DataFrame | pl.LazyFrame
Users = Sequence[int] | Ints | None

_BLOCK_CELLS = 2_000_000
_HELD_ROWS = 20_000_000


def simulate(preset: str = "default", **settings: Any) -> "World":
    """A world with a known truth. `settings` are those of `WorldSettings`, over the preset's.

    >>> world = simulate(users=50, dose="hump")
    >>> world.log.columns
    ['user_id', 'item_id', 'click', 'slate_id', 'timestamp', 'position']
    >>> bool(world.clicks(world.best_lists()).sum() > world.clicks(world.candidates(10)).sum())
    True
    """
    if preset not in PRESETS:
        raise InputError(f"There is no preset '{preset}'. The presets are: {', '.join(PRESETS)}.")
    require_polars()
    return World(WorldSettings(**PRESETS[preset] | settings))


def summary(n_users: int) -> list[pl.Expr]:
    """From `World.score`: clicks per user, and the fraction of hidden interests shown."""
    found = pl.sum("hidden_found") / pl.sum("hidden_interests").clip(1)
    return [pl.sum("clicks") / n_users, pl.sum("hidden_clicks") / n_users, found]


class World:
    """Users and items on one day: at first, the day after the log ends.

    Lists are tables with `user_id`, `item_id` and `rank`, of any lengths.
    """

    def __init__(self, settings: WorldSettings) -> None:
        self.settings = settings
        self.truth = Truth(settings)
        self.day = settings.days
        if settings.remembers:  # Today's clicks then depend on the log, so it is played now.
            parts = list(log_parts(self.truth))
            self.log = pl.concat(part.log for part in parts)
            self.truth.past = Past.join([part.past for part in parts if part.past])

    @property
    def time(self) -> int:
        """The middle of today, as the log's `timestamp` would give it. Pass it as `at`."""
        return day_start(self.settings, self.day) + day_seconds(self.settings) // 2

    def later(self, days: int) -> Self:
        """The same world some days on, when items and interests have moved. Its log is the same."""
        world = copy(self)
        world.day += days
        return world

    @cached_property
    def log(self) -> pl.DataFrame:
        """What the logging policy served, and what was clicked."""
        return pl.concat(self.log_parts())

    def log_parts(self) -> Iterator[pl.DataFrame]:
        """The same log in parts of whole users, for one too large to hold."""
        return (part.log for part in log_parts(self.truth))

    def log_through(self, serve: Serve) -> pl.DataFrame:
        """The log had each day's candidates gone through `serve(candidates) -> lists`.

        A user's best `slate_length` candidates are the slate that the logging policy would have
        served on that visit. Columns that `serve` adds to the lists are logged. With
        `slate_lengths`, return lists of the greatest length: each is cut to its visit's.
        """
        return pl.concat((x.log for x in log_parts(self.truth, serve)), how="diagonal_relaxed")

    @property
    def items(self) -> pl.DataFrame:
        """Every item released so far, retired or not: the items table to fit with."""
        truth = self.truth
        first, second = pl.format("c{}", "first"), pl.format("c{}", "second")
        both = pl.concat_str(first, second, separator="|")
        codes = pl.DataFrame({"first": truth.first, "second": truth.second, **truth.features})
        return codes.filter(truth.released <= self.day).select(
            item_id=pl.int_range(pl.len(), dtype=pl.Int32),
            category=pl.when(first == second).then(first).otherwise(both),
            **{name: pl.format(name + "{}", name) for name in truth.features},
        )

    @property
    def catalog(self) -> pl.DataFrame:
        """The items available today: the items table to recommend with. Others earn no clicks."""
        items = self.items
        return items.filter(self.truth.available(self.day)[: len(items)])

    def candidates(
        self, n: int = 200, users: Users = None, log: Table | None = None
    ) -> pl.DataFrame:
        """The ranker's top n, given the clicks in `log` (default: the world's).

        The strong ranker leaves out what each user clicked. The ordinary one (`policy="ranker"`)
        ranks today's pool as it did in the log, so it gives at most `pool` items.
        """
        chosen, truth = self._chosen(users, n), self.truth
        if not truth.available(self.day).any():
            raise InputError("Every item has been retired by this day. Simulate more `slates`.")
        if self.settings.policy == "ranker":
            recent, width = self._recent(chosen, log), self.settings.pool

            def rank(block: slice) -> tuple[Ints, Floats]:
                return ranker.ranked_pool(truth, chosen[block], self.day, recent(block))
        else:
            clicked, width = self._clicked(chosen, log), self.settings.items

            def rank(block: slice) -> tuple[Ints, Floats]:
                return oracle.ranker_lists(truth, chosen[block], self.day, clicked(block), n)

        def table(block: slice) -> pl.DataFrame:
            lists, score = rank(block)
            return lists_table(chosen[block], lists[:, :n], score=score[:, :n].astype(np.float64))

        return self._ranked(table, self._blocks(len(chosen), width))

    def best_lists(
        self, n: int = 10, users: Users = None, log: Table | None = None
    ) -> pl.DataFrame:
        """Lists close to the best possible, less what each user clicked in `log`."""
        chosen = self._chosen(users, n)
        clicked = self._clicked(chosen, log)

        def search(block: slice) -> pl.DataFrame:
            lists = oracle.best_lists(self.truth, chosen[block], self.day, clicked(block), n)
            return lists_table(chosen[block], lists, rank=np.arange(1, n + 1))

        return self._ranked(search, self._blocks(len(chosen), self.settings.items))

    def clicks(self, lists: Source) -> Floats:
        """True expected clicks on lists viewed in full, by user id. Without a list, 0."""
        scores = self.score(lists)
        clicks = np.zeros(self.settings.users)
        clicks[scores["user_id"].to_numpy()] = scores["clicks"].to_numpy()
        return clicks

    def score(self, lists: Source) -> pl.DataFrame:
        """For each user with a list: true expected `clicks` and `reward`, their number of
        `hidden_interests`, how many the list has (`hidden_found`), and `hidden_clicks` on those.
        """
        served, truth = read_lists(lists, self.settings), self.truth

        def measure(block: slice) -> pl.DataFrame:
            users, slots = served.users[block], served.lists[block]
            clicks = truth.clicks(users, slots, self.day)
            hidden = truth.hidden_interests(users, self.day)
            shown = truth.shares(np.where(clicks > 0, slots, -1)) > 0
            return pl.DataFrame(
                {
                    "user_id": users.astype(np.int32),
                    "clicks": clicks.sum(1),
                    "reward": (clicks * truth.seconds[slots]).sum(1),
                    "hidden_interests": hidden.sum(1),
                    "hidden_found": (hidden & shown).sum(1),
                    "hidden_clicks": (clicks * truth.both(hidden.astype(float), slots)).sum(1),
                }
            )

        return pl.concat(map_threads(measure, self._blocks(*served.lists.shape)))

    def compare(self, lists: Source, sample: int = 10_000) -> pl.DataFrame:
        """True clicks for the first `sample` users' lists, the ranker's, and the best possible."""
        served = read_lists(lists, self.settings)
        users, slots = served.users[:sample], served.lists[:sample]
        if not len(users):
            raise InputError("The lists have no rows. Give a row for each user, item and rank.")
        rivals = {
            "given": lists_table(users, slots),
            "ranker": self.candidates(slots.shape[1], users),
            "best": self.best_lists(slots.shape[1], users),
        }
        return pl.concat(
            self.score(table).select(pl.lit(name).alias("lists"), *summary(len(users)))
            for name, table in rivals.items()
        )

    def serve(self, lists: Source, seed: int = 0, log: Table | None = None) -> pl.DataFrame:
        """Show each user their list today, and return the new rows of the log.

        Columns of the caller's own, such as `jitter` or an arm, are logged too. A ranker that
        reacts to clicks takes them from `log` for its `score`, as in `candidates`.
        """
        return self.visit(lists, seed, log)[0]

    def visit(
        self, lists: Source, seed: int = 0, log: Table | None = None
    ) -> tuple[pl.DataFrame, Self]:
        """The rows of `serve`, and the world at the next visit, whose users remember this one."""
        served = read_lists(lists, self.settings)
        rng = np.random.default_rng([self.settings.seed, 3, self.day, seed])
        recent = self._recent(served.users, log)
        parts, world = [], self.later(self.settings.visit_gap)
        for block in self._blocks(*served.lists.shape):
            part = Served(served.users[block], served.lists[block], served.extras)
            visits = Visits.draw(self.truth, part.users, self.day, recent(block), rng)
            viewed, click = visits.respond(part.lists, rng)
            parts.append(visits.record(part, viewed, click, rng))
            world.truth = world.truth.after(part.users, self.day, part.lists, viewed, click)
        return pl.concat(parts), world

    def curves(self) -> pl.DataFrame:
        """The population's true `ctr` by `category` and `share`, at the top of a slate of ten.

        `dose` is `ctr` over that at share 0.1. Large worlds average over a sample.
        """
        return true_curves(self.truth, self.day)

    def _blocks(self, n_users: int, width: int) -> list[slice]:
        size = _BLOCK_CELLS // max(width, self.settings.categories)
        return spans(n_users, max(size, 1)) or [slice(0, 0)]

    @staticmethod
    def _ranked(make: Callable[[slice], pl.DataFrame], blocks: list[slice]) -> pl.DataFrame:
        return pl.concat(track(map_threads(make, blocks), "Ranking", len(blocks)))

    def _chosen(self, users: Users, n: int) -> Ints:
        count = self.settings.users
        chosen = np.arange(count) if users is None else np.unique(np.asarray(users, np.int64))
        if n < 1:
            raise InputError(f"n is {n}: ask for at least one item.")
        if not len(chosen) or chosen[0] < 0 or chosen[-1] >= count:
            raise InputError(
                f"`users` must hold one or more of this world's ids, 0 to {count - 1}."
            )
        return chosen

    def _clicked(self, users: Ints, log: Table | None) -> Callable[[slice], Ragged]:
        """The items that a block of `users` clicked."""
        user, item = self._click_rows(users, log)
        clicked = Ragged.from_pairs(user.to_numpy(), item.to_numpy(), self.settings.users)
        return lambda block: clicked.take(users[block])

    def _recent(self, users: Ints, log: Table | None) -> Callable[[slice], Floats | None]:
        """What the ordinary ranker remembers of a block of `users`."""
        if self.settings.policy != "ranker" or not self.settings.reaction:
            return lambda block: None
        if log is not None and "timestamp" not in log.collect_schema():
            raise InputError("This ranker reacts to recent clicks, so `log` needs `timestamp`.")
        clicks = self._click_rows(users, log, day=logged_day(self.settings))
        return lambda block: ranker.recent_clicks(self.truth, users[block], self.day, clicks)

    def _click_rows(self, users: Ints, log: Table | None, **more: pl.Expr) -> pl.DataFrame:
        s, ours = self.settings, pl.col("user_id") <= users.max(initial=0)

        def needed(part: Table) -> bool:
            return part.lazy().select(ours.any() | ours.is_null().all()).collect().item()

        parts: Iterable[Table] = takewhile(needed, self.log_parts())
        if log is not None or s.users * s.slates * s.longest <= _HELD_ROWS:
            parts = [self.log if log is None else log]
        return pl.concat(
            part.lazy()
            .filter(pl.col("click") > 0, ours)
            .select("user_id", "item_id", **more)
            .collect()
            for part in parts
        )
