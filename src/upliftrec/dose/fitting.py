"""Fit `dose`. Choices are made on a sample in memory, and the rest is sums over blocks of users."""

from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.blocks import Blocks, LocalBlocks
from upliftrec.backends.als import ALS
from upliftrec.backends.frozen import freeze
from upliftrec.backends.protocol import Backend
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.sampling import sample_users, split_users
from upliftrec.data.training import Training
from upliftrec.dose import passes
from upliftrec.dose.curves import Curves, conclude, measure
from upliftrec.dose.diagnose import diagnose, diagnose_backend
from upliftrec.dose.method import Dose
from upliftrec.dose.preferences.ratings import fit_chooser
from upliftrec.dose.preferences.sweep import LEVEL_PART
from upliftrec.dose.preferences.training import HeldOut, Trainer
from upliftrec.dose.ranker import Ranker, ScoreScale
from upliftrec.dose.settings import DoseSettings
from upliftrec.dose.slates import define_slates
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.study import SampleFit, study
from upliftrec.dose.tally import usual_mix
from upliftrec.dose.verdict import describe
from upliftrec.dose.weights import RowWeights
from upliftrec.errors import InputError
from upliftrec.methods.groups import group_categories
from upliftrec.progress import track


def fit(data: Training, settings: DoseSettings, backend: Backend | None = None) -> Dose:
    """Fit on one machine. A `backend` is treated as someone else's ranker."""
    log = data.log
    sample = sample_users(log, settings.sample_rows, data.seed)
    catalog, group = choose_groups(data, settings)
    shared, people = fit_blocks(split_users(log), sample, catalog, group, settings, data.seed)
    assert isinstance(people, LocalBlocks)
    dose = Dose(shared, UserStates.join([*people.blocks, shared.population()]))
    if backend is not None:
        data = replace(data, catalog=catalog)
        dose = replace(dose, backend=freeze(backend.fit(data), data, settings.candidates))
    elif log.kind == "rating":
        dose = replace(dose, chooser=fit_chooser(data))
    else:
        return dose
    return diagnose_backend(dose, log, data.seed)


def choose_groups(data: Training, settings: DoseSettings) -> tuple[Catalog, Ints]:
    """The catalogue, with clusters for categories if it has none, and each category's group."""
    catalog = data.catalog
    if catalog.categorised and catalog.categories.n_categories <= settings.max_categories:
        return catalog, np.arange(catalog.categories.n_categories, dtype=np.int32)
    log = sample_users(data.log, 4 * settings.sample_rows, data.seed)
    vectors = ALS(factors=16, iterations=8).fit(replace(data, log=log)).item_vectors()
    count = settings.max_categories if catalog.categorised else settings.clusters
    return group_categories(catalog, vectors, count, data.seed)


# The matrices are small, and BLAS's idle threads would spin on the cores that the blocks need.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_blocks(
    logs: Blocks[Impressions],
    sample: Impressions,
    catalog: Catalog,
    group: Ints,
    settings: DoseSettings,
    seed: int,
) -> tuple[Shared, Blocks[UserStates]]:
    """The shared state, and the people of each block of `logs`, which `sample` is drawn from."""
    if settings.half_life is not None and sample.time is None:
        raise InputError("half_life needs the log's times. Name their column with --time.")
    groups = catalog.categories.regroup(group, int(group.max()) + 1).merged()
    census = logs.sum(passes.census)
    reading = RowWeights.of(sample, settings.half_life, max(census.latest), seed)
    stages = track(range(3), "Measuring the dose", 3)

    next(stages)
    slating = define_slates(sample, settings.window, 60 * settings.visit_gap)
    found = study(sample, groups, slating, settings.significance)
    sample_logs = split_users(sample)
    first = _first_curves(found, sample_logs, sample.jitter is not None, settings.significance)

    def begin(trainer: Trainer, logs: Blocks[Impressions]) -> Blocks[passes.UserBlock]:
        return logs.map(partial(passes.begin, reading, groups, first, trainer.prior))

    next(stages)
    trainer = _new_trainer(
        catalog, groups, census.shown, first, sample, bounded=sample.kind != "reward"
    )
    sample_blocks = blocks = begin(trainer, sample_logs)
    trainer.learn_interests(sample_blocks, settings.user_groups, seed)
    if census.shown.sum() > len(sample):
        blocks = begin(trainer, logs)
        trainer.learn_items(blocks)

    next(stages)
    curves = first
    if slating.source != "none":
        step = partial(passes.measure_dose, found, len(trainer.prior.weights), _usual_rate(first))
        curves = conclude(found, blocks.sum(step), settings.significance)
        # Curves are scaled to their best share, so new curves move what the levels mean.
        trainer.shift_levels(((first.average - curves.average) * usual_mix(curves.rows)).sum(1))
        if curves.acted_on.any() or first.acted_on.any():
            blocks.update(partial(passes.apply_curves, groups, curves))
    next(stages, None)

    trainer.learn_taste(blocks, settings.taste_passes, seed)
    response = trainer.finish(blocks)

    ranker, scale = None, ScoreScale.of(curves.place)
    if scale is not None:
        beside = _new_trainer(catalog, groups, census.shown, curves, sample, bounded=False)
        ranker = _fit_ranker(beside, scale, sample_blocks, blocks, seed)

    notes = describe(curves, sample.kind, len(group), ranker is not None)
    shared = Shared(settings, catalog, group, reading, curves, response, ranker, notes)
    band = np.concatenate(sample_blocks.sum(lambda block: [(block.response or block.users).band]))
    shared = diagnose(shared, found, sample, band, _usual_rate(first), seed)
    return shared, blocks.map(partial(passes.people, groups, ranker is not None))


def _fit_ranker(
    trainer: Trainer,
    scale: ScoreScale,
    sample: Blocks[passes.UserBlock],
    blocks: Blocks[passes.UserBlock],
    seed: int,
) -> Ranker | None:
    """Levels beside the logged score, if held-out rows show that the ranker misses some."""
    for part in [blocks] if blocks is sample else [sample, blocks]:
        part.update(partial(passes.step_aside, scale, trainer.prior))
    trainer.learn_interests(sample, 1, seed)
    held_out = HeldOut.of(trainer.sweep(sample, count=True, hold_out=True, steps=3))
    if not (trust := held_out.trusted(LEVEL_PART, 3)):
        return None
    if blocks is not sample:
        trainer.learn_items(blocks, steps=2)
    return Ranker(scale, trainer.finish(blocks), min(trust, 1.0))


def _first_curves(
    found: SampleFit, logs: Blocks[Impressions], coins: bool, significance: float
) -> Curves:
    def curves(usual_rate: Floats | None) -> Curves:
        sums = logs.sum(lambda log: measure(log, np.zeros(log.n_users, int), 1, found, usual_rate))
        return conclude(found, sums, significance)

    return curves(_usual_rate(curves(None)) if coins else None)


def _usual_rate(curves: Curves) -> Floats:
    """The naive curves, drawn toward each category's mean where rows are few."""
    overall = curves.outcome.sum() / max(curves.rows.sum(), 1)
    mean = (curves.outcome.sum(1) + 20 * overall) / (curves.rows.sum(1) + 20)
    return (curves.outcome + 50 * mean[:, None]) / (curves.rows + 50)


def _new_trainer(
    catalog: Catalog,
    groups: Membership,
    shown: Floats,
    curves: Curves,
    sample: Impressions,
    bounded: bool,
) -> Trainer:
    mix = usual_mix(curves.rows)
    rate = (_usual_rate(curves) / np.exp(curves.average) * mix).sum(1) / curves.place.typical
    return Trainer.start(catalog, groups, shown, rate, bounded, bounded and sample.kind == "click")
