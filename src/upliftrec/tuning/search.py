"""One resumable search loop, over Optuna."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from upliftrec.errors import import_extra
from upliftrec.progress import track


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`, searched on a log scale."""

    low: float
    high: float


Space = Mapping[str, Range | Sequence[Any]]
"""For each setting, a `Range` or its choices. Numeric choices are searched as ordered."""


class Trial(NamedTuple):
    settings: dict[str, Any]
    metrics: dict[str, float]


def search(
    space: Space,
    objective: Callable[[dict[str, Any]], Mapping[str, float]],
    trials: int,
    *,
    maximize: str = "recall",
    first: Sequence[Mapping[str, Any]] = (),
    seed: int = 0,
    journal: Path | None = None,
) -> list[Trial]:
    """Try up to `trials` settings, and return each with the metrics that `objective` gave it.

    The settings in `first` come first, and need not lie in `space`. A space small enough is then
    tried in full; otherwise TPE looks for the largest `maximize`. Each finished trial is added to
    `journal`, and a search that resumes from it equals one that never stopped. The caller keeps
    one journal for each objective, space and seed.

    >>> found = search({"x": [1, 2, 3]}, lambda s: {"recall": -abs(s["x"] - 2)}, trials=9)
    >>> len(found), best(found).settings
    (3, {'x': 2})
    """
    planned = [dict(settings) for settings in first]
    grid = _grid(space, trials - len(planned))
    if grid is not None:
        planned += [settings for settings in grid if settings not in planned]
        trials = min(trials, len(planned))
    done = _read(journal)[:trials]
    for number in track(range(len(done), trials), "Trials", trials - len(done)):
        settings = (
            planned[number] if number < len(planned) else _suggest(space, done, maximize, seed)
        )
        known = next((trial.metrics for trial in done if trial.settings == settings), None)
        metrics = known or {name: float(value) for name, value in objective(settings).items()}
        done.append(Trial(settings, metrics))
        if journal is not None:
            journal.parent.mkdir(parents=True, exist_ok=True)
            with journal.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(done[-1]._asdict()))
    return done


def best(trials: Sequence[Trial], maximize: str = "recall") -> Trial:
    """The trial with the largest `maximize`, the earliest if tied."""
    return max(trials, key=lambda trial: np.nan_to_num(trial.metrics[maximize], nan=-np.inf))


def _grid(space: Space, most: int) -> list[dict[str, Any]] | None:
    """Every point of the space, if it has no more than `most`."""
    choices = [values for values in space.values() if not isinstance(values, Range)]
    if len(choices) < len(space) or math.prod(map(len, choices)) > max(most, 1):
        return None
    return [dict(zip(space, point, strict=True)) for point in product(*choices)]


def _read(journal: Path | None) -> list[Trial]:
    if journal is None or not journal.exists():
        return []
    # A line that a kill cut short is a trial that never finished.
    lines = journal.read_text(encoding="utf-8").splitlines()
    return [Trial(**json.loads(line)) for line in lines if line.endswith("}}")]


def _suggest(space: Space, done: list[Trial], maximize: str, seed: int) -> dict[str, Any]:
    """The next settings. They depend on the finished trials and the seed alone."""
    optuna = import_extra("optuna", "paper")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    kinds = optuna.distributions
    distributions = {}
    for name, values in space.items():
        if isinstance(values, Range):
            distributions[name] = kinds.FloatDistribution(values.low, values.high, log=True)
        elif all(isinstance(value, int | float) for value in values):
            distributions[name] = kinds.IntDistribution(0, len(values) - 1)
        else:
            distributions[name] = kinds.CategoricalDistribution(range(len(values)))

    state = int(np.random.SeedSequence([seed, len(done)]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(seed=state, n_startup_trials=8)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for settings, metrics in done:
        point = _locate(space, settings)
        if point is not None and math.isfinite(metrics[maximize]):
            study.add_trial(
                optuna.trial.create_trial(
                    params=point, distributions=distributions, value=metrics[maximize]
                )
            )
    for _ in range(10):  # On a small space, TPE often proposes what it has tried.
        point = study.ask(distributions).params
        settings = {
            name: float(f"{point[name]:.3g}") if isinstance(values, Range) else values[point[name]]
            for name, values in space.items()
        }
        if all(settings != trial.settings for trial in done):
            break
    return settings


def _locate(space: Space, settings: Mapping[str, Any]) -> dict[str, float] | None:
    """Settings in Optuna's coordinates, or None if they lie outside the space."""
    point: dict[str, float] = {}
    for name, values in space.items():
        value = settings.get(name)
        if isinstance(values, Range):
            if value is None or not values.low <= value <= values.high:
                return None
            point[name] = value
        elif value in values:
            point[name] = values.index(value)
        else:
            return None
    return point
