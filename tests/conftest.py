import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the project does not ship."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("UPLIFTREC_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set UPLIFTREC_DATA to their folder")
    return folder


def pytest_collection_modifyitems(items):
    """Spark's file takes longest. Started last, it would leave the other workers idle."""
    items.sort(key=lambda item: "spark" not in item.path.parent.name)
