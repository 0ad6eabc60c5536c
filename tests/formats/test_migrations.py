"""What a migration can do, shown on made-up formats, and what it cannot get past."""

import json
import zipfile

import numpy as np
import pytest
from small_models import fitted

import upliftrec as ur
from upliftrec.data.ragged import Ragged
from upliftrec.persistence import migrations
from upliftrec.persistence.modelfile import read_state
from upliftrec.persistence.tree import Node, build, rewrite, to_tree


@pytest.fixture
def read_old(tmp_path, monkeypatch):
    """Read two rows of a class that no longer exists, through the given pass."""

    def read(change, lengths=(2, 1)):
        fields = {"lengths": {"array": 0}, "cells": {"array": 1}, "unused": "x"}
        index = {"format": 1, "state": {"dict": {"rows": [{"class": "runs", "fields": fields}]}}}
        with zipfile.ZipFile(tmp_path / "old", "w") as archive:
            archive.writestr("upliftrec.json", json.dumps(index))
            for number, array in enumerate([np.array(lengths), np.int32([4, 7, 5])]):
                with archive.open(f"{number}.npy", "w") as file:
                    np.save(file, array)
        monkeypatch.setitem(migrations.MIGRATIONS, 1, lambda tree: rewrite(tree, "runs", change))
        return read_state(tmp_path / "old")["rows"][0]

    return read


def to_ragged(old):
    new = old.set(indptr=np.r_[0, old["lengths"].cumsum()], values=old["cells"])
    return Node("ragged", new.drop("lengths", "cells", "unused").fields)


def test_a_migration_renames_drops_and_recomputes(read_old):
    rows = read_old(to_ragged)
    assert isinstance(rows, Ragged)
    assert [rows[0].tolist(), rows[1].tolist()] == [[4, 7], [5]]


def test_what_a_migration_returns_is_checked(read_old):
    with pytest.raises(ur.InputError, match="damaged: inconsistent"):
        read_old(to_ragged, lengths=(2, 100))
    with pytest.raises(ur.InputError, match="damaged: a Ragged stands in place of its Node"):
        read_old(lambda old: Ragged(**to_ragged(old).fields), lengths=(2, 100))
    with pytest.raises(ur.InputError, match="part called 'runs'"):
        read_old(lambda old: old)


def test_data_that_trips_a_migration_is_damage(read_old):
    with pytest.raises(ur.InputError, match="damaged: index 2 is out of bounds"):
        read_old(lambda old: old["lengths"][2])


@pytest.mark.parametrize("window", [-5, 10**30])
def test_a_window_that_would_reach_outside_the_log_is_refused(window):
    tree = rewrite(
        to_tree(fitted().state), "slating", lambda x: x.set(source="windows", window=window)
    )
    with pytest.raises(ValueError, match="definition of a slate"):
        build(tree)


@pytest.mark.parametrize(
    ("name", "change", "field"),
    [
        ("model", lambda x: x.set(method=x["users"]), "method"),
        ("dose.method", lambda x: x.set(backend=x["people"]), "backend"),
        ("dose.click-model", lambda x: x.set(estimates={"jitter": 1}), "estimates"),
        ("shared", lambda x: x.set(categories=(1, 2, 3, 4, 5)), "categories"),
    ],
)
def test_a_part_of_another_kind_is_refused(name, change, field):
    with pytest.raises(ValueError, match=f"type of {field}"):
        build(rewrite(to_tree(fitted().state), name, change))
