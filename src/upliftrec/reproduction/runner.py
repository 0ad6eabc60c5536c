"""Choose a row's settings on validation clicks, then make its test lists."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.vectors import unit_rows
from upliftrec.backends.protocol import Scorer
from upliftrec.backends.trained.base import DivergedError, Trained
from upliftrec.methods.protocol import find_method
from upliftrec.progress import report_progress
from upliftrec.ranking.plan import Plan
from upliftrec.ranking.policies.protocol import Knowledge
from upliftrec.ranking.policies.registry import make_policy
from upliftrec.reproduction.bench import Bench, Ranker, items_at, padded
from upliftrec.reproduction.case import case_study
from upliftrec.reproduction.experiment import Experiment, Recipe
from upliftrec.reproduction.rows import Row
from upliftrec.reproduction.settings import Values
from upliftrec.reproduction.splits import union
from upliftrec.reproduction.store import CUTOFFS, Result
from upliftrec.tuning.search import Trial, best, search

N = CUTOFFS[0]
KEPT_RECALL = 0.9


def run_rows(
    experiment: Experiment, seed: int, rows: Sequence[Row], done: dict[str, tuple[Row, Result]]
) -> tuple[int, dict[str, tuple[Row, Result]]]:
    """Run `rows` on one split, or read what an earlier run kept. `done` has the rows they need."""
    bench = Bench(experiment, seed, done)
    with report_progress(None):
        return seed, {row.name: (row, _result(bench, row)) for row in rows}


def _result(bench: Bench, row: Row) -> Result:
    recipe = bench.experiment.recipe(row)
    needs = [] if row.kind in ("backend", "dose") else [bench.base, row.scores or bench.base]
    if row.kind in ("variant", "case"):
        needs.append("mtef")
    earlier = [bench.done[name][1].key for name in needs]
    inputs: list[object] = [row.name, row.version, recipe.fixed, recipe.space, earlier]
    inputs += [bench.experiment.depth] if needs else []
    path = bench.path(row.name, ".npz", inputs, recipe.trials if recipe.space else 1)
    if path.exists():
        return Result.load(path)

    start = time.process_time()
    if row.kind == "case":
        result = Result(path.stem, {}, {}, math.nan, case=case_study(bench))
    else:
        if row.kind == "variant":
            recipe = recipe._replace(fixed=bench.done["mtef"][1].settings | row.change)
        trial = _TRIALS[row.kind](bench, row)
        trials = search(
            recipe.space,
            lambda settings: trial.measure(recipe.fixed | settings),
            recipe.trials,
            first=[{}],
            seed=bench.seed,
            journal=bench.path(row.name, ".jsonl", inputs) if recipe.space else None,
        )
        chosen = _choose(trials, recipe, bench, row)
        settings = recipe.fixed | chosen.settings
        rank = trial.final(settings)
        lists = {n: rank(True, n) for n in CUTOFFS}
        result = Result(path.stem, lists, settings, chosen.metrics["recall"], trials=len(trials))
        result = replace(result, base=needs[1] if needs else None, device=trial.device)
    result = replace(result, seconds=time.process_time() - start)
    result.save(path)
    return result


def _choose(trials: list[Trial], recipe: Recipe, bench: Bench, row: Row) -> Trial:
    if recipe.most_diverse:
        floor = KEPT_RECALL * bench.done[bench.base][1].validation
        if allowed := [trial for trial in trials if trial.metrics["recall"] >= floor]:
            return best(allowed, "diversity")
    return best(trials)


class _Trials:
    """Tries settings for one row, and remembers the best so that it need not be fitted again."""

    device = "cpu"

    def __init__(self, bench: Bench, row: Row) -> None:
        self.bench, self.row = bench, row
        self.truth = bench.split.validation
        self.best: tuple[float, Values, Ranker] | None = None

    def fit(self, settings: Values) -> Ranker:
        raise NotImplementedError

    def metrics(self, lists: Ints) -> dict[str, float]:
        return {"recall": self.bench.validate(lists, self.truth)}

    def measure(self, settings: Values) -> dict[str, float]:
        try:
            rank = self.fit(settings)
        except DivergedError:  # A searched step size can be too large.
            return {"recall": math.nan}
        metrics = self.metrics(rank(False, N))
        if self.best is None or metrics["recall"] > self.best[0]:
            self.best = metrics["recall"], settings, rank
        return metrics

    def final(self, settings: Values) -> Ranker:
        return self.best[2] if self.best and self.best[1] == settings else self.fit(settings)


class _Scored:
    """Lists straight from a scorer."""

    def __init__(self, trials: "_Backend", scorer: Scorer) -> None:
        self.trials, self.scorer = trials, scorer

    def __call__(self, test: bool, n: int) -> Ints:
        bench = self.trials.bench
        exclude = bench.excluded(True) if test else self.trials.known
        return padded(bench.top(self.scorer, n, exclude), n)


class _Backend(_Trials):
    def __init__(self, bench: Bench, row: Row) -> None:
        super().__init__(bench, row)
        self.training, self.known = bench.training, bench.excluded(False)
        if row.random_share:
            lent, self.truth = bench.split.lend(row.random_share, bench.seed)
            self.training = replace(bench.training, random_log=lent, validation=self.truth)
            self.known = union(self.known, lent.clicked().take(bench.users))

    def fit(self, settings: Values) -> Ranker:
        backend = self.bench.backend(self.row, settings)
        self.device = backend.device if isinstance(backend, Trained) else "cpu"
        return _Scored(self, self.bench.fit(backend, self.training))

    def final(self, settings: Values) -> Ranker:
        rank = super().final(settings)
        if self.row.name in ("mf", "fm", "lightgcn", *self.bench.experiment.bases):
            assert isinstance(rank, _Scored)
            self.bench.kept(self.row, settings).keep(rank.scorer, self.training)
        return rank


class _Dose(_Trials):
    def fit(self, settings: Values) -> Ranker:
        bench, recipe = self.bench, find_method("dose")
        method = recipe.fit(replace(bench.training, validation=None), recipe.settings(), None)
        return lambda test, n: (
            method.recommend(bench.users, method.catalog, bench.excluded(test), Plan(n)).index
        )


class _Policy(_Trials):
    def __init__(self, bench: Bench, row: Row) -> None:
        super().__init__(bench, row)
        self.knowledge = Knowledge(
            np.ascontiguousarray(bench.stages.embedder.item_vectors(), np.float32),
            bench.training.catalog.categories,
            bench.excluded(False),
            bench.training.log.seen().take(bench.users),
            bench.seed,
        )

    def fit(self, settings: Values) -> Ranker:
        policy = make_policy(self.row.spec, settings)

        def rank(test: bool, n: int) -> Ints:
            top = self.bench.candidates(self.bench.base, test)
            candidates = top.candidates(self.knowledge.categories)
            return items_at(top, policy.select(candidates, self.knowledge, n))

        return rank

    def metrics(self, lists: Ints) -> dict[str, float]:
        return super().metrics(lists) | {"diversity": diversity(lists, self.knowledge.item_vectors)}


class _Uplift(_Trials):
    def fit(self, settings: Values) -> Ranker:
        bench = self.bench
        kind = find_method("adrf" if self.row.kind == "adrf" else "mtef").settings
        method = bench.stages.fit(kind(**settings))  # type: ignore[arg-type]

        def rank(test: bool, n: int) -> Ints:
            top = bench.candidates(self.row.scores or bench.base, test)
            candidates = top.candidates(method.catalog.categories)
            return items_at(top, method.rerank(bench.users, candidates, Plan(n)).index)

        return rank


_TRIALS: dict[str, Callable[[Bench, Row], _Trials]] = {
    "backend": _Backend,
    "dose": _Dose,
    "policy": _Policy,
    "mtef": _Uplift,
    "adrf": _Uplift,
    "variant": _Uplift,
}


def diversity(lists: Ints, item_vectors: Floats) -> float:
    """The mean cosine distance between two items of one list."""
    vectors = unit_rows(item_vectors)[lists] * (lists >= 0)[..., None]
    cosines = np.square(vectors.sum(1)).sum() - np.square(vectors).sum()
    lengths = (lists >= 0).sum(1)
    return float(1 - cosines / max((lengths * (lengths - 1)).sum(), 1))
