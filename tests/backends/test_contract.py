"""What every registered backend must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from small_logs import ragged, tribes

from upliftrec.backends.frozen import freeze, is_saveable
from upliftrec.backends.protocol import Backend, Scorer
from upliftrec.backends.registry import BACKENDS, make_backend
from upliftrec.backends.top import top_items
from upliftrec.errors import InputError, MissingExtraError

pytestmark = pytest.mark.parametrize("name", list(BACKENDS))

DATA = tribes()
USERS = np.arange(DATA.log.n_users)
BRIEF = {"epochs": 2, "exposure_epochs": 2, "teacher_epochs": 2, "factors": 8}


def fit(name, data=DATA):
    try:
        known = type(make_backend(name)).model_fields
        return make_backend(name, {k: v for k, v in BRIEF.items() if k in known}).fit(data)
    except MissingExtraError as error:
        pytest.skip(str(error))


fitted = cache(fit)


def test_it_keeps_to_the_protocols_and_documents_its_settings(name):
    assert isinstance(fitted(name), Scorer)
    backend = make_backend(name)
    assert isinstance(backend, Backend)
    assert all(field.description for field in type(backend).model_fields.values())
    with pytest.raises(InputError, match="no setting 'colour'"):
        make_backend(name, {"colour": 1})


def test_it_scores_every_item_for_users_and_the_population(name):
    scores = fitted(name).score(np.array([3, -1, 0]))
    assert scores.shape == (3, DATA.catalog.n_items)
    assert np.isfinite(scores).all()


def test_scores_are_a_new_array_and_do_not_depend_on_the_batch(name):
    scorer = fitted(name)
    together = scorer.score(USERS).copy()
    scorer.score(USERS)[:] = 0
    np.testing.assert_allclose(scorer.score(np.array([7])), together[[7]], rtol=1e-4, atol=1e-6)


def test_the_same_seed_gives_the_same_scores(name):
    np.testing.assert_array_equal(fit(name).score(USERS), fitted(name).score(USERS))


def test_vectors_and_embedded_histories_share_one_space(name):
    scorer = fitted(name)
    users, items = scorer.user_vectors(), scorer.item_vectors()
    placed = scorer.embed(ragged([[0, 4], []]))
    assert items is None or (len(items) == DATA.catalog.n_items and np.isfinite(items).all())
    assert users is None or (len(users) == len(USERS) and np.isfinite(users).all())
    assert placed is None or (placed.shape == (2, users.shape[1]) and np.isfinite(placed).all())


def test_a_user_who_clicked_nothing_gets_a_full_list(name):
    outcome = np.where(DATA.log.user == 0, 0, DATA.log.outcome).astype(np.float32)
    scorer = fit(name, replace(DATA, log=replace(DATA.log, outcome=outcome)))
    assert len(top_items(scorer, USERS[:1], 10, None, DATA.catalog.available).item) == 10


def test_asking_for_more_than_remains_gives_no_padding_and_no_excluded_item(name):
    exclude = ragged([range(2, 40), range(40)])
    top = top_items(fitted(name), USERS[:2], 5, exclude, DATA.catalog.available)
    assert top.indptr.tolist() == [0, 2, 2]
    assert sorted(top.item) == [0, 1]


def test_it_can_be_saved_with_its_best_items(name):
    scorer = fitted(name)
    kept = freeze(scorer, DATA, keep=5)
    assert is_saveable(kept)
    if hasattr(kept, "check"):
        kept.check()
    before, after = (
        top_items(each, USERS, 5, DATA.log.clicked(), DATA.catalog.available)
        for each in (scorer, kept)
    )
    np.testing.assert_allclose(after.score, before.score, rtol=1e-4, atol=1e-6)
