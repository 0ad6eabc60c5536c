"""The public class."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from numbers import Integral
from os import PathLike
from typing import Any, Never, Self

import polars as pl

from upliftrec._native.seeds import DEFAULT_SEED
from upliftrec._native.threads import limit_threads
from upliftrec.data.arms import Arm
from upliftrec.data.columns import ITEM_ID, USER_ID
from upliftrec.data.files import FilePath
from upliftrec.data.forks import require_polars
from upliftrec.data.log import Log
from upliftrec.data.output import to_library
from upliftrec.data.tables import Library, Source
from upliftrec.errors import InputError
from upliftrec.methods.protocol import DEFAULT_METHOD, find_method
from upliftrec.methods.trial import Trial, TrialPlan
from upliftrec.methods.verdict import Verdict
from upliftrec.model import calls, online
from upliftrec.model.backend import BackendRecord
from upliftrec.model.effects import Effect
from upliftrec.model.fitting import fit_state, given_backend
from upliftrec.model.inventory import Inventory
from upliftrec.model.state import State
from upliftrec.model.trial_fit import keeping_trial, warn_if_forgotten
from upliftrec.persistence.modelfile import read_state, write_state
from upliftrec.progress import progress_bars
from upliftrec.ranking.options import (
    Context,
    Exclude,
    ItemIds,
    Pins,
    ScoreKind,
    Shown,
    SlotLimits,
    Time,
    describes_options,
)
from upliftrec.ranking.plan import make_plan, plan_for_call, plan_for_values
from upliftrec.ranking.policies.protocol import Policy
from upliftrec.spelling import spelled


class UpliftRec:
    """Learns how each category's share of a list moves its click rate, and fills lists to suit.

    Call `fit` with a `Log`. Then `rerank` and `rerank_one` choose lists from your ranker's
    candidates, and `recommend` from the whole catalogue. A fitted model is safe to share between
    threads.

    Args:
        method: "dose", or the paper's "mtef" or "adrf".
        backend: Who likes what: a name such as "als", `mypackage:Mine`, a `Backend`, a fitted
            `implicit` model, `Embeddings` or `Scores`. By default the method chooses.
        seed: The same log and seed give the same model.
        threads: The most cores to use for kernels and BLAS. Polars takes its own limit from
            POLARS_MAX_THREADS when it is imported.
        backend_settings: The settings of a backend given by name.
        settings: Those of the paper's methods. The keywords before them are those of `dose`,
            which `DoseSettings` describes. Each that is None takes the method's default.
    """

    def __init__(
        self,
        /,
        method: str = DEFAULT_METHOD,
        backend: Any = None,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        backend_settings: dict[str, Any] | None = None,
        *,
        half_life: float | None = None,
        discovery: float | None = None,
        significance: float | None = None,
        max_categories: int | None = None,
        clusters: int | None = None,
        window: int | None = None,
        visit_gap: float | None = None,
        user_groups: int | None = None,
        taste_passes: int | None = None,
        sample_rows: int | None = None,
        candidates: int | None = None,
        **settings: Any,
    ) -> None:
        arguments, named = locals(), find_method(DEFAULT_METHOD).settings.model_fields
        settings |= {name: arguments[name] for name in named if arguments.get(name) is not None}
        self.method = method
        self.settings = find_method(method).settings(**settings)
        self.backend = given_backend(backend, backend_settings)
        self._given = self.backend, BackendRecord.of(backend, backend_settings)
        self.seed = _whole(seed, "seed", 0, 2**32 - 1)
        self.threads = None if threads is None else _whole(threads, "threads", 1, 1024)
        self._fitted: tuple[State, Inventory] | None = None
        self._library: Library | None = None

    @classmethod
    def from_state(cls, state: State, threads: int | None = None) -> Self:
        """A fitted model made of `state`."""
        model = cls(state.shared.method, seed=state.shared.seed, threads=threads)
        model.settings, model.backend = state.shared.settings, state.shared.backend
        model._fitted = state, Inventory.fitted(state.shared, state.method.catalog)
        return model

    def __repr__(self) -> str:
        if self._fitted is None:
            return f"UpliftRec({self.method!r}, not fitted)"
        return f"UpliftRec({self.method!r}, {len(self.users):,} users, {len(self.items):,} items)"

    @property
    def state(self) -> State:
        """The fitted arrays, by integer code."""
        return self._parts()[0]

    @property
    def inventory(self) -> Inventory:
        """The items on offer, by integer code."""
        return self._parts()[1]

    @property
    def users(self) -> pl.Series:
        """The ids of the users in the log. Its anonymous visitors are not among them."""
        return self.state.users.ids.series.alias(USER_ID)

    @property
    def items(self) -> pl.Series:
        """The ids of the items in the log and its items table."""
        return self.state.shared.items.series.alias(ITEM_ID)

    @property
    def categories(self) -> tuple[str, ...]:
        """The names of the categories, in the order of their integer codes."""
        return self.state.shared.categories

    @property
    def notes(self) -> tuple[str, ...]:
        """What the fit found that you should know."""
        return self.state.notes

    @property
    def trial(self) -> Trial | None:
        """What a trial measured, and the arm that it chose. None without one."""
        return self.state.shared.trial

    def fit(
        self,
        log: Log | Source,
        *,
        keep_trial: "UpliftRec | FilePath | None" = None,
        user_features: Source | None = None,
        random_log: Source | None = None,
        validation: Source | None = None,
        groups: Source | None = None,
        samples: Source | None = None,
        histories: Source | None = None,
    ) -> Self:
        """Learn from a `Log`, or from a table with the standard column names.

        A column `trial` is read as a trial, which chooses what the model serves.
        The other tables are for the backends and methods that use them.

        Args:
            log: Every item that was served, clicked or not.
            keep_trial: An earlier model or its file, whose trial's choice is kept.
            user_features: User ids, and one column for each feature.
            random_log: Randomly assigned impressions, with the columns of the log.
            validation: Held-out clicks, for early stopping.
            groups: For `mtef` and `adrf`, in place of k-means: `category` and `group`, or a dict.
            samples: For the same, in place of those cut from the log: `sample_id`, `category` (or
                `group`, if you give `groups`), `share`, `ctr`, and optionally `user_id`.
            histories: What was clicked before each of `samples`: `sample_id` and `item_id`.

        Returns:
            This model, fitted. Its `notes` say what the fit found.
        """
        with self._working():
            backend, record = self._backend_to_fit()
            earlier = None if keep_trial is None else state_to_keep(keep_trial)
            log = log if isinstance(log, Log) else Log(log)
            state = fit_state(
                log, self.method, self.settings, self.seed, backend, record,
                (user_features, random_log, validation), (groups, samples, histories),
            )  # fmt: skip
        if earlier is not None:
            state = keeping_trial(state, earlier)
        elif self._fitted is not None:
            warn_if_forgotten(self.trial, state.shared.trial)
        self._fitted = state, Inventory.fitted(state.shared, state.method.catalog)
        self._library = log.library
        return self

    def with_items(self, items: Source) -> Self:
        """A cheap copy that serves today's catalogue: it adds new items and retires absent ones.

        `save` writes the catalogue of the fit, not this one.
        """
        require_polars()
        state, model = self.state, copy(self)
        model._fitted = state, Inventory.today(state.shared, state.method.catalog, items)
        return model

    @describes_options
    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        items: Source | None = None,
        recent: Source | None = None,
        pinned: Pins | None = None,
        blocked: ItemIds | None = None,
        above: Shown | None = None,
        context: Context | None = None,
        at: Time | None = None,
        exclude: Exclude | None = None,
        strength: float = 1.0,
        max_shift: int | None = None,
        explore: float = 0.0,
        min_slots: SlotLimits | None = None,
        max_slots: SlotLimits | None = None,
        max_per: SlotLimits | None = None,
        policy: str | Policy | None = None,
        policy_settings: dict[str, Any] | None = None,
        jitter: float = 0.0,
        seed: int | None = None,
        trial: float = 0.0,
        arm: Arm | None = None,
        **unknown: Never,
    ) -> Any:
        """Choose a list for each user from the whole catalogue, by the model's own predictions.

        The result is a table of `user_id`, `item_id`, `rank`, `score` and `category`.

        Args:
            users: Ids, or a table of them. By default every user in the log. None among them
                is an anonymous visitor.
            items: Today's catalogue. See `with_items`.
            recent: Impressions since the fit, which personalise the lists without a refit.
        """
        state, inventory = (self if items is None else self.with_items(items))._parts()
        plan = plan_for_call(locals())
        with self._working():
            lists, unmet = calls.recommend(state, inventory, users, plan, recent, self._library)
        unmet.warn()
        return lists

    @describes_options
    def rerank(
        self,
        candidates: Source,
        n: int = 10,
        *,
        items: Source | None = None,
        recent: Source | None = None,
        pinned: Pins | None = None,
        blocked: ItemIds | None = None,
        above: Shown | None = None,
        context: Context | None = None,
        at: Time | None = None,
        exclude: Exclude | None = None,
        score_kind: ScoreKind = "rank",
        strength: float = 1.0,
        max_shift: int | None = None,
        explore: float = 0.0,
        min_slots: SlotLimits | None = None,
        max_slots: SlotLimits | None = None,
        max_per: SlotLimits | None = None,
        policy: str | Policy | None = None,
        policy_settings: dict[str, Any] | None = None,
        jitter: float = 0.0,
        seed: int | None = None,
        trial: float = 0.0,
        arm: Arm | None = None,
        **unknown: Never,
    ) -> Any:
        """Choose a list for each user and `slate_id` from the candidates of any ranker.

        The result is a table of `user_id`, `item_id`, `rank`, the ranker's `score`, `category`,
        `original_rank` and the candidates' other columns. If the fit established no effect, each
        list is the ranker's own top n.

        Args:
            candidates: A table of `user_id`, `item_id` and `score`. It may also have `slate_id`,
                `pinned`, `pinned_rank`, the log's context columns, columns for `max_per`, and the
                `category` and facets of items that the model does not know. Only candidates can be
                pinned. Rows with no user are an anonymous visitor for each `slate_id`.
            items: Today's catalogue. See `with_items`.
            recent: Impressions since the fit, which keep repeats and boredom up to date.
        """
        state, inventory = (self if items is None else self.with_items(items))._parts()
        plan = plan_for_call(locals())
        with self._working():
            lists, unmet = calls.rerank(state, inventory, candidates, plan, recent, self._library)
        unmet.warn()
        return lists

    @describes_options
    def rerank_one(
        self,
        user: Any,
        item_ids: Any,
        scores: Any,
        n: int = 10,
        recent: Source | None = None,
        categories: Any = None,
        pinned: Pins | None = None,
        items: Source | None = None,
        *,
        facets: Mapping[str, Any] | None = None,
        slate_id: Any = None,
        blocked: ItemIds | None = None,
        above: Shown | None = None,
        context: Context | None = None,
        at: Time | None = None,
        exclude: Exclude | None = None,
        score_kind: ScoreKind = "rank",
        strength: float = 1.0,
        max_shift: int | None = None,
        explore: float = 0.0,
        min_slots: SlotLimits | None = None,
        max_slots: SlotLimits | None = None,
        max_per: SlotLimits | None = None,
        policy: str | Policy | None = None,
        policy_settings: dict[str, Any] | None = None,
        jitter: float = 0.0,
        seed: int | None = None,
        trial: float = 0.0,
        arm: Arm | None = None,
        **unknown: Never,
    ) -> online.Reranked:
        """Choose one list for one request. It is the list that `rerank` gives, without tables.

        The result is a `Reranked`, which unpacks as `item_ids, scores`.

        Args:
            user: An id, or None for an anonymous visitor.
            item_ids: The candidates, as a list or an array in any order.
            scores: The ranker's score for each candidate.
            recent: The user's impressions since the fit, as a dict of the log's columns.
            categories: Those of items that the model does not know: a dict by item id, or a
                sequence with one entry for each candidate.
            facets: By facet, the values that the model lacks, given as `categories` are.
            slate_id: The request's id. Jitter then tosses the coin that it does in `rerank`.
            pinned: Here it may also be one true or false for each candidate.
            items: Today's catalogue, read on every call. `with_items` reads it once.
        """
        state, inventory = (self if items is None else self.with_items(items))._parts()
        # Listed in the order of `ListOptions`, because `locals()` would take a microsecond.
        values = (
            n, exclude, score_kind, strength, max_shift, explore, min_slots, max_slots, max_per,
            policy, policy_settings, jitter, seed, trial, arm,
        )  # fmt: skip
        plan = plan_for_values(values, (pinned, blocked, above, context), at, unknown)
        return online.rerank_one(
            state, inventory, user, item_ids, scores, plan, recent, categories, facets, slate_id
        )

    def predict(
        self,
        pairs: Source,
        *,
        items: Source | None = None,
        recent: Source | None = None,
        at: Time | None = None,
        context: Context | None = None,
    ) -> Any:
        """Score any users and items. The table comes back in its order, with `prediction`.

        That is the expected outcome in a typical place, given what the user has been shown. The
        paper's methods give their backend's score, and null for an item that it does not know.

        Args:
            pairs: A table of `user_id` and `item_id`. It may also have the log's context columns,
                and the `category` of items that the model does not know.
            items: Today's catalogue. See `with_items`.
            recent: Impressions since the fit.
            at: When the items will be shown, as for `rerank`.
            context: Where they will be shown, as for `rerank`.
        """
        state, inventory = (self if items is None else self.with_items(items))._parts()
        plan = make_plan(at=at, context=context)
        with self._working():
            return calls.predict(state, inventory, pairs, plan, recent, self._library)

    def effects(
        self, users: Any = None, *, of: Effect = "share", context: Context | None = None
    ) -> Any:
        """Each category's click rate at shares from 0.1 to 1: on average, or for `users`.

        The table has `category`, `share`, `ctr` with its 95% interval from `ctr_low` to `ctr_high`,
        whether that share is `supported` by the log, and the category's `current_share` and
        `recommended_share`. For a model of rewards, the columns say `reward` in place of `ctr`.

        Args:
            users: Ids, or a table of them. Each user then gets curves of their own.
            of: With "age", "repeats", "boredom", "neighbours" or "facets", the curves of that
                effect instead. A row is a point of a `series`: the estimated `multiplier` at `x`
                of some `unit`, its interval from `low` to `high`, the multiplier `applied`, and
                whether any is `acted_on`.
            context: As for `rerank`.
        """
        with self._working():
            plan = make_plan(context=context)
            return calls.effects(*self._parts(), users, of, plan, self._library)

    def explain(
        self,
        user: Any,
        candidates: Source | None = None,
        n: int = 10,
        score_kind: str = "rank",
        *,
        at: Time | None = None,
        context: Context | None = None,
        slate_id: Any = None,
    ) -> Any:
        """Why `user` gets their list: a row for each category in their history or either list.

        `seen`, `clicked` and `logged_share` are the history. `share_`, `ctr_` and `items_` each
        come `before` (the top n of the backend, or of `candidates`) and `after`. `curve` is the
        user's click rate at shares from 0.1 to 1. A model of rewards has `reward_` for `ctr_`.

        Each effect of the past that is acted on, such as `age_`, adds a multiplier for each of
        those items, as of `at`.

        Args:
            user: An id, or None for an anonymous visitor.
            candidates: Your ranker's, which go with `n`, `score_kind`, `at` and `context` as in
                `rerank`. Without them, the list explained is that of `recommend`.
            slate_id: Which of the user's requests to explain. By default their first.
        """
        from upliftrec.model.explain import explain

        with self._working():
            plan = make_plan(n=n, score_kind=score_kind, at=at, context=context)
            found = explain(*self._parts(), user, plan, candidates, slate_id)
        return to_library(found.table, self._library)

    def verdict(
        self,
        candidates: Source | None = None,
        n: int = 10,
        score_kind: str = "rank",
        *,
        context: Context | None = None,
    ) -> Verdict:
        """Whether the lists are predicted to beat the top n of the backend, or of `candidates`.

        After a trial it is what that measured, with the prediction beside it.

        Args:
            candidates: Your ranker's, which go with `n`, `score_kind` and `context` as in `rerank`.
                Give them before you quote a gain, because your lists may be harder to beat.
        """
        from upliftrec.model.policy_value import policy_value

        with self._working():
            plan = make_plan(n=n, score_kind=score_kind, context=context)
            return policy_value(*self._parts(), plan, candidates).verdict

    def plan_trial(
        self,
        candidates: Source | None = None,
        n: int = 10,
        score_kind: str = "rank",
        lift: float | None = None,
        *,
        context: Context | None = None,
    ) -> TrialPlan:
        """The users and days that a trial of these lists needs, and the most that it may cost.

        Args:
            candidates: Your ranker's, which go with `n`, `score_kind` and `context` as in `rerank`.
                Leave them out if you serve `recommend`.
            lift: The gain to find, such as 0.05. By default the predicted one, or else 5%.
        """
        from upliftrec.model.trial_plan import plan_trial

        with self._working():
            plan = make_plan(n=n, score_kind=score_kind, context=context)
            return plan_trial(*self._parts(), plan, candidates, lift)

    def save(self, path: FilePath, *, guard: bool = False) -> None:
        """Write the model as one file, atomically and without pickle.

        Args:
            path: The file. It holds users' ids and histories, so protect it as you do the log.
            guard: Raise `GuardError`, and leave the model at `path` in place, if this one looks
                broken beside it.
        """
        if guard:
            from upliftrec.model.guard import refuse_if_broken

            with self._working():
                refuse_if_broken(self.state, path)
        write_state(self.state, path)

    def _backend_to_fit(self) -> tuple[Any, BackendRecord | None]:
        """The backend, and what the model will remember of it."""
        if self.backend is None:
            return None, None
        if isinstance(self.backend, BackendRecord):
            return self.backend.rebuild(), self.backend
        if self.backend is self._given[0]:
            return self._given
        return self.backend, BackendRecord.of(self.backend)

    def _parts(self) -> tuple[State, Inventory]:
        if self._fitted is None:
            raise InputError("This model is not fitted. Call fit, or load one with upliftrec.load.")
        return self._fitted

    @contextmanager
    def _working(self) -> Iterator[None]:
        require_polars()
        with limit_threads(self.threads), progress_bars():
            yield


def load(path: FilePath, threads: int | None = None) -> UpliftRec:
    """Open the model that `UpliftRec.save` or `upliftrec fit` wrote.

    Args:
        path: The file, from this release or an earlier one.
        threads: The most cores to use, as for `UpliftRec`.
    """
    state = read_state(path)
    if not isinstance(state, State):
        raise InputError(
            f"{path} is not an UpliftRec model. Name a file that `upliftrec fit` wrote."
        )
    return UpliftRec.from_state(state, threads)


def state_to_keep(model: UpliftRec | FilePath) -> State:
    """The state of the model that `keep_trial` gives."""
    if not isinstance(model, UpliftRec | str | PathLike):
        raise InputError(
            f"{spelled('keep_trial')} must be an earlier model or its path, not {model!r}."
        )
    return (model if isinstance(model, UpliftRec) else load(model)).state


def _whole(value: object, name: str, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    return int(value)
