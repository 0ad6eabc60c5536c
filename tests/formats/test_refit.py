"""A loaded model is fitted again with its backend, or says why it cannot be."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from small_models import world

import upliftrec as ur
from upliftrec.backends.popularity import Popularity

RELEASED = Path(__file__).parent / "1"
MINE = """
import numpy as np
from upliftrec.backends.popularity import ItemScores

class Mine:
    def __init__(self, favourites):
        self.favourites = list(favourites)

    def fit(self, data):
        return ItemScores(np.isin(np.arange(data.log.n_items), self.favourites) * 1.0)
"""


@pytest.fixture(scope="module")
def log():
    return ur.Log(world().log, world().items)


@pytest.fixture
def path(tmp_path, monkeypatch):
    (tmp_path / "my_backend.py").write_text(MINE)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("method", "backend", "settings"),
    [
        ("dose", None, None),
        ("mtef", "als", {"iterations": 2, "factors": np.int64(4)}),
        ("dose", "my_backend:Mine", {"favourites": [3, 5]}),
    ],
)
def test_a_refit_on_the_same_log_gives_the_same_file(method, backend, settings, log, path):
    ur.UpliftRec(method, backend, backend_settings=settings).fit(log).save(path)
    first = path.read_bytes()
    ur.load(path).fit(log).save(path)
    assert path.read_bytes() == first


def test_loading_imports_neither_the_backend_nor_pytorch(log, path):
    mine = {"backend": "my_backend:Mine", "backend_settings": {"favourites": [3]}}
    ur.UpliftRec(**mine).fit(log).save(path)
    program = (
        "import sys, upliftrec as ur; ur.load('model');"
        "print({'my_backend', 'torch', 'upliftrec.backends.registry'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=path.parent, text=True)
    assert printed == "set()\n"


@pytest.mark.parametrize(
    ("backend", "settings", "cause"),
    [
        (Popularity(), None, r"object \(Popularity\)"),
        (ur.Embeddings(np.ones((300, 2)), np.ones((150, 2))), None, r"object \(Embeddings\)"),
        ("my_backend:Mine", {"favourites": range(3)}, "not plain JSON"),
    ],
)
def test_a_backend_that_cannot_be_built_again_is_asked_for(backend, settings, cause, log, path):
    model = ur.UpliftRec(backend=backend, backend_settings=settings).fit(log)
    model.fit(log).save(path)
    with pytest.raises(ur.InputError, match=f"{cause}.*backend=..."):
        ur.load(path).fit(log)


def test_a_backend_that_was_swapped_is_not_remembered_by_its_old_name(log, path):
    model = ur.UpliftRec(backend="ease")
    model.backend = Popularity()
    model.fit(log).save(path)
    with pytest.raises(ur.InputError, match="Popularity"):
        ur.load(path).fit(log)


def test_format_1_refits_only_where_it_is_sure_that_there_was_no_backend(log):
    assert len(ur.load(RELEASED / "dose.model").fit(log).users) == 300
    for name in ("dose-ease", "mtef", "adrf"):
        with pytest.raises(ur.InputError, match="its file does not name"):
            ur.load(RELEASED / f"{name}.model").fit(log)
