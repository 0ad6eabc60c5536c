import numpy as np
import polars as pl
import pytest

from upliftrec import InputError
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import offsets
from upliftrec.reproduction.dataset import load_dataset
from upliftrec.reproduction.splits import authors_split, random_split


def impressions(*users):
    """Each user's rows, as (item, click)."""
    item, click = np.array([row for rows in users for row in rows]).T
    lengths = np.array([len(rows) for rows in users])
    return Impressions(offsets(lengths), item.astype(np.int32), click.astype(np.float32), 50)


def clicks(*items):
    return [(item, 1) for item in items]


def pairs(ragged):
    return set(zip(ragged.rows.tolist(), ragged.values.tolist(), strict=True))


UNBIASED = impressions(
    [*clicks(9, 1, 5), (20, 0), (3, 0)], clicks(4, 2), clicks(7), clicks(1, 2, 3, 4, 5)
)


@pytest.mark.parametrize(
    ("dataset", "test"),
    [
        ("coat", [[9], [], [], [4, 5]]),
        ("yahoo", [[5, 9], [4], [], [4, 5]]),
        ("kuairec", [[5], [2], [], [4, 5]]),
    ],
)
def test_the_authors_rules(dataset, test):
    split = authors_split(dataset, UNBIASED)
    assert [split.test[user].tolist() for user in range(4)] == test
    expected = {(user, item) for user, item in pairs(UNBIASED.clicked()) if test[user]}
    assert pairs(split.validation) == expected - pairs(split.test)


def test_random_halves_never_meet_each_other_or_the_training_clicks():
    rng = np.random.default_rng(0)
    log, unbiased = (impressions(*rng.integers([50, 2], size=(30, 40, 2))) for _ in range(2))
    splits = [random_split(unbiased, log, seed) for seed in (0, 0, 1)]
    for split in splits:
        assert not pairs(split.test) & pairs(split.rows.seen())
        both = pairs(split.validation) | pairs(split.test)
        assert both == pairs(unbiased.clicked()) - pairs(log.clicked())
        assert set(split.validation.lengths - split.test.lengths) == {0, 1}
    assert pairs(splits[0].test) == pairs(splits[1].test) != pairs(splits[2].test)


def test_lent_rows_come_from_validation_and_leave_it():
    rng = np.random.default_rng(0)
    unbiased = impressions(*[[(i, rng.integers(2)) for i in range(40)] for _ in range(20)])
    split = authors_split("coat", unbiased)
    lent, left = split.lend(0.25, seed=0)
    assert len(lent) / len(unbiased) == pytest.approx(0.25, abs=0.01)
    assert not pairs(lent.seen()) & (pairs(split.test) | pairs(left))
    assert pairs(lent.clicked()) | pairs(left) == pairs(split.validation)


def test_too_few_clicks_to_split():
    with pytest.raises(InputError, match="No user has 3 or more clicks"):
        authors_split("coat", impressions(clicks(1, 2)))


@pytest.mark.parametrize(
    ("name", "folder", "read", "suffix"),
    [
        ("coat", "original", pl.read_csv, "csv"),
        ("kuairec", "published", pl.read_parquet, "parquet"),
    ],
)
def test_the_authors_split_equals_their_files(data, name, folder, read, suffix):
    dataset = load_dataset(name, data / name / folder)
    split = authors_split(name, dataset.unbiased)
    for part, ours in {"validation": split.validation, "test": split.test}.items():
        ids = zip(dataset.user_ids[ours.rows], dataset.item_ids[ours.values], strict=True)
        assert set(ids) == set(read(data / name / "published" / f"{part}.{suffix}").rows())
