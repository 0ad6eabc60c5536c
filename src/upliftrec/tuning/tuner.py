"""Choose a backend's settings and then a method's, for one log."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field

from upliftrec import __version__
from upliftrec._native.seeds import DEFAULT_SEED
from upliftrec._native.threads import limit_threads
from upliftrec.backends.protocol import Scorer
from upliftrec.backends.registry import make_backend
from upliftrec.data.files import FilePath
from upliftrec.data.impressions import Impressions
from upliftrec.data.layouts.opening import open_log
from upliftrec.data.limits import MAX_N
from upliftrec.data.log import Log
from upliftrec.data.output import write_toml
from upliftrec.data.tables import Source
from upliftrec.data.training import Training
from upliftrec.errors import InputError, import_extra
from upliftrec.methods.protocol import DEFAULT_METHOD, Method, find_method
from upliftrec.progress import progress_bars, report_progress
from upliftrec.settings import Settings
from upliftrec.spelling import spelled
from upliftrec.stats.intervals import Estimate, paired_difference
from upliftrec.tuning.search import Range, Space, best, search
from upliftrec.tuning.spaces import backend_space
from upliftrec.tuning.stages import FittedOnce, Stages
from upliftrec.tuning.validation import (
    HeldOutClicks,
    HeldOutRows,
    HeldOutShown,
    Validation,
    split_by_time,
)

logger = logging.getLogger("upliftrec")

_VALIDATION = "the validation table"

Values = dict[str, Any]
Metric = Literal["recall", "ndcg", "ndcg_shown", "r2"]


class TuneSettings(Settings):
    trials: int = Field(ge=1)
    """The most settings of the method to try."""
    backend_trials: int = Field(ge=1)
    """The most settings of the backend to try."""
    holdout: float = Field(gt=0, lt=1)
    """The latest part of the log to validate on."""
    metric: Metric | None
    """What to maximise."""
    n: int = Field(ge=1, le=MAX_N)
    """Items in each list."""
    seed: int = Field(ge=0, lt=2**32)
    """The seed of the fits and of the search."""
    threads: int | None = Field(ge=1, le=1024)
    """The most cores to use."""


@dataclass(frozen=True)
class Tuned:
    """The outcome of `tune`. `UpliftRec(**tuned.settings)` is the tuned model, ready to fit."""

    settings: Values
    trials: pl.DataFrame
    """A row per trial: its `stage`, its metrics and the settings that it tried."""
    metric: str
    before: float
    """The metric on the starting settings, for the users who played no part in the choice."""
    gain: Estimate
    """What the tuned settings add to it, with a 95% interval."""

    @property
    def summary(self) -> str:
        gain = self.gain
        verdict = "That is within noise: the starting settings may be as good."
        if gain.low == gain.high == 0:
            verdict = "The search found nothing better than the starting settings."
        elif gain.low > 0 or gain.high < 0:
            verdict = "That is beyond noise." if gain.low > 0 else "Keep the starting settings."
        return (
            f"On {gain.n:,} users who played no part in the choice, {self.metric} went from "
            f"{self.before:.4f} to {self.before + gain.mean:.4f} (a change of {gain.mean:+.4f}, "
            f"95% interval {gain.low:+.4f} to {gain.high:+.4f}). {verdict}"
        )

    def save(self, path: FilePath) -> None:
        """Write the file that `upliftrec fit --config` reads."""
        config = dict(self.settings)
        if "backend" in config:
            config["backend"] = {"name": config["backend"], **config.pop("backend_settings")}
        write_toml(config, path)


def tune(
    log: Log | Source,
    /,
    method: str = DEFAULT_METHOD,
    backend: str | None = None,
    *,
    validation: Source | None = None,
    holdout: float = 0.2,
    metric: Metric | None = None,
    n: int = 10,
    trials: int = 60,
    backend_trials: int = 20,
    journal: FilePath | None = None,
    seed: int = DEFAULT_SEED,
    threads: int | None = None,
    user_features: Source | None = None,
    random_log: Source | None = None,
    backend_settings: Values | None = None,
    **settings: Any,
) -> Tuned:
    """Search for the settings that do best on held-out data.

    Args:
        backend: A name or `mypackage:Mine`. It is tuned first, on its own lists.
        validation: Held-out clicks. Without them, the log's latest `holdout` is held out.
        metric: With held-out impressions, the default is "r2" for `dose` and "ndcg_shown" for
            the others. With clicks alone, or ratings, it is "recall". There is also "ndcg".
        journal: A folder that keeps the finished trials, so that the same call resumes.
        settings: The method's settings, and likewise `backend_settings`. A value is held fixed,
            and a list or a `Range` is searched in place of the usual choices.
    """
    how = TuneSettings(
        trials=trials,
        backend_trials=backend_trials,
        holdout=holdout,
        metric=metric,
        n=n,
        seed=seed,
        threads=threads,
    )
    recipe = find_method(method)
    backend = backend or (None if method == DEFAULT_METHOD else "als")
    if not isinstance(backend, str | None):
        raise InputError("Give the backend by name or as mypackage:Mine, as a config file must.")
    if backend is None and backend_settings:
        raise InputError(
            f"There are backend settings but no backend. Name one with {spelled('backend')}."
        )
    fixed, own = _separate(settings, lambda values: recipe.settings(**values))
    backend_fixed, backend_own = _separate(
        backend_settings or {}, lambda values: backend and make_backend(backend, values)
    )
    import_extra("optuna", "paper")

    with limit_threads(how.threads), progress_bars():
        log = log if isinstance(log, Log) else Log(log)
        data = log.training(how.seed, user_features, random_log)
        later = None
        if validation is None:
            data, later = split_by_time(data, how.holdout)
        elif log.columns.find(
            open_log(validation, log.columns, _VALIDATION, lone_clicks=True).table, log.columns.kind
        ):
            later = log.align(validation, _VALIDATION)
        goal = _goal(how.metric, method, later)

        def judge_by(metric: Metric) -> Validation:
            if later is None:
                return HeldOutClicks.of(data, log.clicks(validation, _VALIDATION), how.n)
            if metric == "r2":
                return HeldOutRows.of(data, later)
            if metric == "ndcg_shown":
                return HeldOutShown.of(data, later, how.n)
            return HeldOutClicks.of(data, later.clicked(), how.n)

        judge = judge_by(goal)
        run = _Run(how, data, journal)
        chosen: Values = {"method": method, "seed": how.seed}
        start = stages = Stages(method, data, None)
        if backend is not None:
            first = FittedOnce(make_backend(backend, backend_fixed), data)
            start = stages = Stages(method, data, first)

            def build(values: Values) -> FittedOnce:
                if values == backend_fixed:
                    return first
                return FittedOnce(make_backend(backend, values), data)

            space = {**backend_space(backend), **backend_own}
            own_goal = "ndcg_shown" if goal == "r2" else goal
            own_judge = judge if own_goal == goal else judge_by(own_goal)
            values = run.search(
                "backend",
                backend,
                lambda x: build(x).fit(data),
                space,
                backend_fixed,
                own_judge,
                own_goal,
            )
            chosen |= {"backend": backend, "backend_settings": values}
            if values != backend_fixed:
                stages = Stages(method, data, build(values))
        space = {**stages.space(fixed, how.n), **own}
        values = run.search("method", chosen, stages.fit, space, fixed, judge, goal)
        before = judge.for_checking(start.fit(fixed), goal)
        after = judge.for_checking(stages.fit(values), goal)
    table = pl.DataFrame(run.rows, infer_schema_length=None, strict=False)
    label = goal if goal == "r2" else f"{goal}@{how.n}"
    return Tuned(
        chosen | values, table, label, float(before.mean()), paired_difference(after, before)
    )


def _goal(metric: Metric | None, method: str, later: Impressions | None) -> Metric:
    usual: Metric = "recall"
    if later is not None and later.kind != "rating" and not later.outcome.all():
        usual = "r2" if method == "dose" else "ndcg_shown"
    if metric not in (None, usual, *HeldOutClicks.METRICS):
        needs = "the dose method" if metric == "r2" else "mtef or adrf,"
        raise InputError(
            f"The metric {metric} needs {needs} and held-out impressions, clicked or not. "
            f"Use {usual}."
        )
    return metric or usual


class _Run:
    """The searches of one call, and their journals."""

    def __init__(self, how: TuneSettings, data: Training, journal: FilePath | None) -> None:
        self.how = how
        self.rows: list[Values] = []
        self._folder = None if journal is None else Path(journal).expanduser()
        self._inputs = journal and _digest(data, __version__)

    def search(
        self,
        stage: str,
        context: object,
        fit: Callable[[Values], Method | Scorer],
        space: Space,
        fixed: Values,
        judge: Validation,
        goal: Metric,
    ) -> Values:
        """The best settings, the fixed ones included. The first trial changes nothing."""
        space = {name: choices for name, choices in space.items() if name not in fixed}

        def objective(values: Values) -> dict[str, float]:
            try:
                with report_progress(None):
                    return judge.for_choosing(fit(fixed | values))
            except InputError as error:
                if not values:
                    raise
                logger.warning(f"Skipped the trial of {values}: {error}")
                return dict.fromkeys(judge.METRICS, math.nan)

        # Any change to the data or the search gets a new journal, so stale trials never count.
        name = f"{stage}-{_digest(self._inputs, context, space, fixed, judge, goal)[:16]}.jsonl"
        trials = search(
            space,
            objective,
            self.how.backend_trials if stage == "backend" else self.how.trials,
            maximize=goal,
            first=[{}],
            seed=self.how.seed,
            journal=self._folder and self._folder / name,
        )
        prefix = "backend." if stage == "backend" else ""
        for values, metrics in trials:
            tried = {prefix + name: value for name, value in values.items()}
            self.rows.append({"stage": stage, **metrics, **tried})
        return fixed | best(trials, goal).settings


def _separate(
    settings: Mapping[str, Any], check: Callable[[Values], object]
) -> tuple[Values, Space]:
    """The settings to hold fixed and those to search, each checked before any work is done."""
    space = {k: x for k, x in settings.items() if isinstance(x, list | tuple | Range)}
    fixed = {name: value for name, value in settings.items() if name not in space}
    check(fixed)
    for name, choices in space.items():
        if not choices or (isinstance(choices, Range) and not 0 < choices.low < choices.high):
            raise InputError(
                f"{name} = {choices} leaves nothing to try. "
                "Give a list of values, or a range from a positive number to a larger one."
            )
        for value in (choices.low, choices.high) if isinstance(choices, Range) else choices:
            check(fixed | {name: value})
    return fixed, space


def _digest(*parts: Any) -> str:
    digest = sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
        elif is_dataclass(part):
            digest.update(_digest(*(getattr(part, x.name) for x in fields(part))).encode())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()
