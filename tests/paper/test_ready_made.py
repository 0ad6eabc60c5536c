import numpy as np
import polars as pl
import pytest
from small_models import world

import upliftrec as ur
from upliftrec import stages
from upliftrec.cli import main

GROUPS = {"c0": "z", "c1": "z", "c2": "a", "c3": "a", "c4": "z", "gone": "b"}
SAMPLES = {
    "sample_id": ["y", "y", "x"],
    "group": ["z", "a", "a"],
    "share": [0.3, 0.7, 1],
    "ctr": [0.5, 0.1, 0.2],
}
HISTORIES = {"sample_id": ["y", "y", "x"], "item_id": [9, 4, 2]}


def log():
    return ur.Log(world().log.head(3000), world().items)


def test_tables_give_the_model_that_arrays_do(tmp_path):
    arrays = stages.Samples(
        stages.Ragged.from_pairs(np.array([0, 1, 1]), np.array([2, 4, 9]), 2),
        np.array([[1, 0], [0.7, 0.3]]),
        np.array([[0.2, np.nan], [0.1, 0.5]]),
    )
    fits = stages.PaperStages(log().training(), samples=arrays, groups=np.array([1, 1, 0, 0, 1]))
    expected = fits.fit(stages.MtefSettings())
    model = ur.UpliftRec("mtef").fit(log(), groups=GROUPS, samples=SAMPLES, histories=HISTORIES)
    assert model.state.method.group.tolist() == [1, 1, 0, 0, 1]
    np.testing.assert_array_equal(model.state.method.curves.ctr, expected.curves.ctr)
    np.testing.assert_array_equal(model.state.method.pool.vectors, expected.pool.vectors)

    groups = {"category": list(GROUPS), "group": list(GROUPS.values())}
    tables = {"items": world().items, "groups": groups, "samples": SAMPLES, "histories": HISTORIES}
    world().log.head(3000).write_csv(tmp_path / "log.csv")
    line = ["fit", str(tmp_path / "log.csv"), "--method", "mtef", "--out", str(tmp_path / "model")]
    for name, table in tables.items():
        pl.DataFrame(table).write_csv(tmp_path / f"{name}.csv")
        line += [f"--{name}", str(tmp_path / f"{name}.csv")]
    with pytest.raises(SystemExit, match="0"):
        main(line)
    assert ur.load(tmp_path / "model").effects().equals(model.effects())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": {"c0": 1}}, "lacks 4 of the log's categories, such as 'c1'"),
        ({"groups": {"category": ["c0", "c0"], "group": [1, 2]}}, "repeated category.*row 2"),
        ({"groups": None}, "no column 'category'"),
        ({"histories": None}, "go together"),
        ({"histories": {"sample_id": ["x"], "item_id": [999]}}, "an item that the log"),
        ({"histories": {"sample_id": ["w"], "item_id": [1]}}, "a sample that the samples"),
        ({"samples": SAMPLES | {"group": ["z", "b", "a"]}}, "unknown group.*row 2"),
        ({"samples": SAMPLES | {"group": ["z", "z", "a"]}}, "group again.*row 2"),
        ({"samples": SAMPLES | {"share": [30, 70, 100]}}, "outside 0 to 1"),
        ({"samples": SAMPLES | {"share": [0.6, 0.7, 1]}}, "more than 1"),
        ({"samples": SAMPLES | {"ctr": [0, 5, 0]}}, "outside 0 to 1.*row 2"),
        ({"samples": SAMPLES | {"user_id": [1, 2, 3]}}, "second user"),
        ({"method": "dose"}, "are for mtef and adrf"),
    ],
)
def test_bad_tables(change, message):
    tables = {"method": "adrf", "groups": GROUPS, "samples": SAMPLES, "histories": HISTORIES}
    tables |= change
    with pytest.raises(ur.InputError, match=message):
        ur.UpliftRec(tables.pop("method")).fit(log(), **tables)
