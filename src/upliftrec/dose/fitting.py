"""Fit `dose`. Choices are made on a sample in memory, and the rest is sums over blocks of users."""

from collections.abc import Sequence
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
from upliftrec.data.features import Feature
from upliftrec.data.impressions import Impressions
from upliftrec.data.sampling import sample_users, split_users
from upliftrec.data.training import Training
from upliftrec.dose import discovery, notes, passes, segments
from upliftrec.dose.census import Census
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.estimation import fit_clicks
from upliftrec.dose.folding import fold_in
from upliftrec.dose.freshness.lives import Lives
from upliftrec.dose.freshness.model import Ageing, Freshness
from upliftrec.dose.freshness_fit.fitting import fit_freshness
from upliftrec.dose.method import Dose
from upliftrec.dose.preferences.ratings import fit_chooser
from upliftrec.dose.preferences.training import Trainer, UserBlock
from upliftrec.dose.preferences.users import Users
from upliftrec.dose.rewards import Amounts
from upliftrec.dose.settings import DoseSettings
from upliftrec.dose.slates import define_slates
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.suggested import outside_trial, shows_what_was_tried, suggestion
from upliftrec.dose.surfaces import UNKNOWN, Surfaces
from upliftrec.dose.validation import validate
from upliftrec.dose.weights import RowWeights, exposure
from upliftrec.errors import InputError
from upliftrec.methods.groups import group_categories
from upliftrec.progress import report_progress
from upliftrec.spelling import spelled

_ROWS, _USERS, _FEWEST_USERS = 120_000, 2000, 200
_Blocks = Blocks[UserBlock]


def fit(data: Training, settings: DoseSettings, backend: Backend | None = None) -> Dose:
    """Fit on one machine. A `backend` is treated as someone else's ranker."""
    log = data.log
    sample = sample_users(log, settings.sample_rows, data.seed)
    catalog, group = choose_groups(data, settings)
    shared, people = fit_blocks(
        split_users(log), sample, catalog, group, data.contexts, settings, data.seed
    )
    assert isinstance(people, LocalBlocks)
    dose = Dose(shared, UserStates.join([*people.blocks, shared.population()]))
    if backend is not None:
        data = replace(data, catalog=catalog)
        return replace(dose, backend=freeze(backend.fit(data), data, settings.candidates))
    return replace(dose, chooser=fit_chooser(data)) if log.kind == "rating" else dose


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
    contexts: Sequence[Feature],
    settings: DoseSettings,
    seed: int,
) -> tuple[Shared, Blocks[UserStates]]:
    """The shared state, and the people of each block of `logs`, which `sample` is drawn from."""
    if settings.half_life is not None and sample.time is None:
        raise InputError(
            f"half_life needs the log's times. Name their column with {spelled('time')}."
        )
    groups = catalog.categories.regroup(group, int(group.max()) + 1).merged()
    amounts, as_logged = None, sample
    if sample.kind == "reward":
        amounts = Amounts.of(logs, groups)
        logs, sample = logs.map(amounts.shrink), amounts.shrink(sample)
    slates = define_slates(sample, settings.window, 60 * settings.visit_gap)
    census = logs.sum(partial(Census.of, groups, slates))
    timed = sample.time is not None and sample.kind != "rating"  # Nothing was shown to a rater.
    lives = Lives.of(logs) if timed else None

    def estimate(
        part: Blocks[Impressions], drawn: Impressions, counted: Census
    ) -> tuple[ClickModel, Surfaces | None]:
        return fit_clicks(
            part, drawn, groups, catalog.facets, contexts, slates, counted, lives, settings, seed
        )

    model, surfaces = estimate(logs, sample, census)
    weights = RowWeights.of(sample, settings.half_life, max(census.times), seed)

    def train(ageing: Ageing | None, shown: Floats) -> tuple[Trainer, _Blocks, _Blocks]:
        """Interests and qualities, with the blocks of the sample and those of the log."""
        bounded, binary = sample.kind != "reward", sample.kind == "click"
        trainer = Trainer.start(catalog, groups, shown, _plain_rate(model), bounded, binary)
        begin = partial(passes.begin, weights, groups, catalog.facets, model)
        few: _Blocks = split_users(sample).map(partial(begin, trainer.prior, ageing))
        every = few
        trainer.learn_interests(few, settings.user_groups, seed)
        if census.shown.sum() > len(sample):
            every = logs.map(partial(begin, trainer.prior, ageing))
            trainer.learn_items(every)
        return trainer, few, every

    trainer, sample_blocks, blocks = train(None, census.shown)
    freshness = missed = Freshness()
    if lives is not None:
        freshness, missed = fit_freshness(
            blocks, lives, groups, model, trainer.response, settings.significance
        )
        if freshness.ageing is not None:
            trainer, sample_blocks, blocks = train(freshness.ageing, lives.projected())
    trainer.learn_taste(blocks, settings.taste_passes, seed)
    response = trainer.finish(blocks)
    if freshness.acts:
        response = response.with_quality(freshness.at_the_end)

    shared = Shared(settings, catalog, group, weights, model, response, (), amounts)
    shared = replace(shared, freshness=freshness, missed=missed, surfaces=surfaces)
    shared = replace(shared, notes=notes.of(shared, sample.kind))
    if shows_what_was_tried(sample):
        outside = logs.map(outside_trial)
        counted = outside.sum(partial(Census.of, groups, slates))
        clicks, by_surface = estimate(outside, outside_trial(sample), counted)
        earlier = replace(shared, clicks=clicks, surfaces=by_surface).on(UNKNOWN)
        shared = replace(shared, confirmed=suggestion(earlier))
    if model.curves.acted_on.any() and len(response.prior.weights) > 1:
        if blocks is not sample_blocks:
            trainer.finish(sample_blocks)
        sums = sample_blocks.sum(partial(_departures, shared, groups))
        curves = segments.by_segment(model, sums, settings.significance)
        shared = replace(
            shared, clicks=replace(model, curves=replace(model.curves, by_segment=curves))
        )
    band = np.concatenate(sample_blocks.sum(lambda block: [block.users.band]))
    with report_progress(None):
        shared = _tried_on_sample(shared, as_logged, groups, band, census, seed)
    return shared, blocks.map(partial(passes.people, groups, model))


def _departures(shared: Shared, groups: Membership, block: UserBlock) -> Floats:
    log, users, model = block.log, block.users, shared.clicks
    expected = shared.expected(
        UserStates(users, exposure(log, groups)), np.arange(log.n_users), log
    )
    n_segments = len(shared.response.prior.weights)
    return segments.measure(model, model.rows(log, groups), expected, users.group, n_segments)


def _plain_rate(model: ClickModel) -> Floats:
    """Each category's mean outcome, with the share and the place divided out."""
    support, curves = model.support, model.curves
    dose = np.exp(curves.acted_on[:-1] @ curves.knots.T)
    return (support.usual_rate / dose * support.mix).sum(1) / model.typical


def _tried_on_sample(
    shared: Shared, sample: Impressions, groups: Membership, band: Ints, census: Census, seed: int
) -> Shared:
    """`shared` with its validation and its discovery. `band` is as in `Users`."""
    sizes = np.diff(sample.indptr)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))[:_USERS]
    users = np.sort(order[: max(np.searchsorted(sizes[order].cumsum(), _ROWS), _FEWEST_USERS)])
    log, blank = sample.take_users(users), shared.population().take(np.zeros(len(users), int))
    blank = replace(blank, response=Users.unseen(shared.response.prior, len(users), band[users]))
    tilt = shared.settings.discovery
    if tilt is None:
        each = np.arange(len(users))
        people = fold_in(shared, blank, each, replace(log, score=None), shared.catalog)
        people = replace(people, share=exposure(log, groups))
        dose = Dose(shared, UserStates.join([people, shared.population()]))
        bias = discovery.worst_bias(dose.people, log, groups, shared.response.vectors[:, 0, 0])
        tilt = dose.affordable_discovery(each, log.clicked(), bias)
    validation = validate(shared, blank, log, groups, census, seed)
    return replace(shared, discovery=tilt, validation=validation)
