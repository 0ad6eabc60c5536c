"""Fit `dose`. Choices are made on a sample in memory, and the rest is sums over blocks of users."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from upliftrec.backends.als import ALS
from upliftrec.backends.frozen import freeze
from upliftrec.backends.protocol import Backend, Training
from upliftrec.backends.response.interest import Prior, exposure_bands
from upliftrec.backends.response.sweep import LEVEL_PART
from upliftrec.backends.response.training import Block, HeldOut, Trainer
from upliftrec.backends.response.users import Users
from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.blocks import Blocks, LocalBlocks, sample_users, split_users
from upliftrec.core.catalog import Catalog, Membership
from upliftrec.core.errors import InputError
from upliftrec.core.impressions import Impressions
from upliftrec.core.progress import track
from upliftrec.effects.dose.curves import Curves, Measured, conclude, measure
from upliftrec.effects.dose.slates import choose_slating
from upliftrec.effects.dose.study import Study, study
from upliftrec.effects.dose.tally import usual_mix
from upliftrec.methods.dose.chooser import fit_chooser
from upliftrec.methods.dose.diagnose import diagnose, diagnose_backend
from upliftrec.methods.dose.method import Dose
from upliftrec.methods.dose.notes import describe
from upliftrec.methods.dose.ranker import Ranker, ScoreScale
from upliftrec.methods.dose.rows import Reading, exposure
from upliftrec.methods.dose.settings import DoseSettings
from upliftrec.methods.dose.state import People, Shared
from upliftrec.methods.groups import group_categories

_CLEAR_REACTION = 3.5  # Standard errors. Losing the hint to a false alarm costs a few percent.


def fit(data: Training, settings: DoseSettings, backend: Backend | None = None) -> Dose:
    """Fit on one machine. A `backend` is treated as someone else's ranker."""
    log = data.log
    sample = sample_users(log, settings.sample_rows, data.seed)
    catalog, group = choose_groups(data, settings)
    shared, people = fit_blocks(split_users(log), sample, catalog, group, settings, data.seed)
    assert isinstance(people, LocalBlocks)
    dose = Dose(shared, People.join([*people.blocks, shared.population()]))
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


@dataclass
class _Block(Block):
    log: Impressions
    response: Users | None = None
    """Set aside while `users` holds the levels beside the ranker's score."""


class _Census(NamedTuple):
    shown: Floats
    latest: list[float]


def fit_blocks(
    logs: Blocks[Impressions],
    sample: Impressions,
    catalog: Catalog,
    group: Ints,
    settings: DoseSettings,
    seed: int,
) -> tuple[Shared, Blocks[People]]:
    """The shared state, and the people of each block of `logs`. `sample` holds some of their users."""
    if settings.half_life is not None and sample.time is None:
        raise InputError("half_life needs the log's times. Name their column with --time.")
    groups = catalog.categories.regroup(group, int(group.max()) + 1).merged()
    census = logs.sum(_census)
    whole = census.shown.sum() == len(sample)
    reading = Reading.of(sample, settings.half_life, max(census.latest), seed)
    stages = track(range(3), "Measuring the dose", 3)

    next(stages)
    slating = choose_slating(sample, settings.window, 60 * settings.visit_gap)
    found = study(sample, groups, slating, settings.significance)
    sample_logs = split_users(sample)
    first = _first_curves(found, sample_logs, sample.jitter is not None, settings.significance)

    def begin(trainer: Trainer, logs: Blocks[Impressions]) -> Blocks[_Block]:
        return logs.map(partial(_begin, reading, groups, first, trainer.prior))

    next(stages)
    trainer = _new_trainer(
        catalog, groups, census.shown, first, sample, bounded=sample.kind != "reward"
    )
    sample_blocks = blocks = begin(trainer, sample_logs)
    trainer.learn_interests(sample_blocks, settings.user_groups, seed)
    if not whole:
        blocks = begin(trainer, logs)
        trainer.learn_items(blocks)

    next(stages)
    curves = first
    if slating.source != "none":
        step = partial(_measure, found, len(trainer.prior.weights), _usual_rate(first))
        curves = conclude(found, blocks.sum(step), settings.significance)
        # Curves are scaled to their best share, so new curves move what the levels mean.
        trainer.shift_levels(((first.average - curves.average) * usual_mix(curves.rows)).sum(1))
        if curves.acted_on.any() or first.acted_on.any():
            blocks.update(partial(_apply_curves, groups, curves))
    next(stages, None)

    trainer.learn_taste(blocks, settings.taste_passes, seed)
    response = trainer.finish(blocks)

    ranker, scale = None, ScoreScale.of(curves.place)
    if scale is not None:
        beside = _new_trainer(catalog, groups, census.shown, curves, sample, bounded=False)
        step_aside = partial(_step_aside, scale, beside.prior)
        for part in [blocks] if whole else [sample_blocks, blocks]:
            part.update(step_aside)
        beside.learn_interests(sample_blocks, 1, seed)
        trust = HeldOut.of(beside.sweep(sample_blocks, count=True, hold_out=True, steps=3)).trusted(
            LEVEL_PART, 3
        )
        if trust:
            if not whole:
                beside.learn_items(blocks, steps=2)
            ranker = Ranker(scale, beside.finish(blocks), min(trust, 1.0))

    notes = describe(curves, sample.kind, len(group), ranker is not None)
    shared = Shared(settings, catalog, group, reading, curves, response, ranker, notes)
    band = np.concatenate(sample_blocks.sum(lambda block: [(block.response or block.users).band]))
    shared = diagnose(shared, found, sample, band, _usual_rate(first), seed)
    return shared, blocks.map(partial(_people, groups, ranker is not None))


def _first_curves(
    found: Study, logs: Blocks[Impressions], coins: bool, significance: float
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


def _census(log: Impressions) -> _Census:
    latest = 0.0 if log.time is None else float(log.time.max(initial=-np.inf))
    return _Census(np.bincount(log.item, minlength=log.n_items).astype(float), [latest])


def _begin(
    reading: Reading, groups: Membership, curves: Curves, prior: Prior, log: Impressions
) -> _Block:
    # A ranker that reacts to this log's clicks only echoes them, and they must not count twice.
    reaction, bands = curves.checks.get("next_slate"), None
    if log.kind == "rating" or (reaction is not None and abs(reaction.statistic) < _CLEAR_REACTION):
        impressions = exposure(log, groups) * np.diff(log.indptr)[:, None]
        bands = exposure_bands(impressions, curves.rows.sum(1) / max(curves.rows.sum(), 1e-9))
    users = Users.unseen(prior, log.n_users, bands)
    return _Block(reading.rows(log, groups, curves), users, None, log)


def _measure(found: Study, n_kinds: int, usual_rate: Floats, block: _Block) -> Measured:
    return measure(block.log, block.users.group, n_kinds, found, usual_rate)


def _apply_curves(groups: Membership, curves: Curves, block: _Block) -> None:
    multiplier = curves.multiplier(block.log, groups, block.users.group)
    block.rows = block.rows._replace(multiplier=multiplier)


def _step_aside(scale: ScoreScale, prior: Prior, block: _Block) -> None:
    block.response, block.users = block.users, Users.unseen(prior, block.log.n_users)
    block.rows = scale.adjust(block.rows, block.log)


def _people(groups: Membership, beside_ranker: bool, block: _Block) -> People:
    share = exposure(block.log, groups)
    return People(block.response or block.users, share, block.users if beside_ranker else None)
