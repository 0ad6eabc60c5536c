import numpy as np
import pytest
from small_logs import membership

from upliftrec.data.catalog import Catalog
from upliftrec.methods.groups import group_categories

VECTORS = np.array([[1, 0], [0, 1], [2, 0.1], [0.1, 3], [0, 1]], np.float32)


def test_categories_with_alike_items_share_a_group():
    catalog = Catalog.plain(membership([[0], [1], [2], [3], [1, 4]], 5))
    same, group = group_categories(catalog, VECTORS, 2)
    assert same is catalog
    assert group.tolist() == [1, 0, 1, 0, 0]


def test_few_categories_are_their_own_groups():
    catalog = Catalog.plain(membership([[0], [1], [1], [0], [0]], 2))
    assert group_categories(catalog, VECTORS, 9)[1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("vectors", "asked", "found"), [(VECTORS, 2, 2), (VECTORS, 50, 4), (0 * VECTORS, 3, 1)]
)
def test_clusters_of_items_become_categories_and_are_clamped(vectors, asked, found):
    plain = Catalog.plain(membership([[0]] * 5, 1), categorised=False)
    catalog, group = group_categories(plain, vectors, asked)
    catalog.check()
    assert group.tolist() == list(range(found))
    assert set(catalog.categories.set_of) == set(range(found))
