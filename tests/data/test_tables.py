import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import upliftrec as ur
from upliftrec.data import files
from upliftrec.data.output import write_table
from upliftrec.data.tables import open_table

CLEAN = "user_id,item_id,click,score\n2,30,1,0.5\n1,10,0,1250.25\n1,20,1,-3\n"
ROWS = {
    "user_id": [2, 1, 1],
    "item_id": [30, 10, 20],
    "click": [1, 0, 1],
    "score": [0.5, 1250.25, -3.0],
}


def assert_is_clean(log):
    assert log.users.series.to_list() == [1, 2]
    assert log.impressions.indptr.tolist() == [0, 2, 3]
    assert log.items.decode(log.impressions.item).to_list() == [10, 20, 30]
    assert log.impressions.outcome.tolist() == [0, 1, 1]
    assert log.impressions.score.tolist() == [1250.25, -3, 0.5]


@pytest.fixture
def file(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


SAVED_AS = {
    "clean": CLEAN,
    "headers": CLEAN.replace("user_id,item_id", "User ID, ITEM_ID "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1250.25", '"1,250.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n1,10", "\n\n,,,\n  \n1,10") + "\n\n",
    "title": 'Clicks, "March", by user, item, day and more\n\n' + CLEAN,
    "spaces": CLEAN.replace(",", ", "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "no final newline": CLEAN.rstrip(),
    "floats": CLEAN.replace("2,30,1", "2.0,30.0,1.0"),
    "true and false": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "yes and no": CLEAN.replace(",1,", ",yes,").replace(",0,", ",No,"),
    "all at once": "\ufeffTitle;;;\r\n\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n;;;\r\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_csv_as_people_save_it(file, form):
    assert_is_clean(ur.Log(file(SAVED_AS[form])))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.parquet", "we[i]rd*.CSV"])
def test_written_tables_read_back(tmp_path, name):
    write_table(pl.DataFrame(ROWS), tmp_path / name)
    assert_is_clean(ur.Log(tmp_path / name))


def test_a_folder_of_parquet_parts(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "log", partition_by="user_id")
    (tmp_path / "log" / "_SUCCESS").touch()
    assert_is_clean(ur.Log(tmp_path / "log"))


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        pa.table,
        lambda rows: pl.DataFrame(rows).to_dicts(),
        lambda rows: pd.DataFrame(rows).set_index(["user_id", "item_id"]),
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows).astype(
            {"user_id": "category", "click": bool, "item_id": float}
        ),
        lambda rows: pd.DataFrame(rows).astype(object).assign(junk=[object(), 1, "a"]),
    ],
)
def test_tables_in_memory(make):
    assert_is_clean(ur.Log(make(ROWS)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("user_id,item_id,click\n", "has no rows"),
        (CLEAN.replace("click", "liked"), "no column 'click'.*'liked'.*`click=`"),
        (CLEAN.replace("score", "click"), "2 columns that could be 'click'"),
        (
            "Title\n" + CLEAN + "\n,10,1,2\n,20,1,2\n",
            "'user_id': 2 rows have no id, first in row 7",
        ),
        (CLEAN + "1,,1,2\n", "'item_id': 1 row has no id, first in row 5"),
        (CLEAN + "1,10\n", "'click': 1 row has no value, first in row 5"),
        (CLEAN + "1,10,5,2\n", r"row 5 \(5\).*`threshold=`"),
        (CLEAN + "1,10,1,2,5\n", "row 5 has more cells"),
        (CLEAN + "1,10,1,2,5,6,7\n", "more cells|more fields|number of columns"),
        (CLEAN + "1.23457E+15,10,1,2\n", "a spreadsheet has rounded"),
        (CLEAN + "1,10,1,inf\n", "'score'.*NaN or infinite.*row 5"),
        ('user_id,item_id,click,score\n1,1,1,"1,250"\n1,2,0,7\n', "not a plain number.*row 2"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ((CLEAN + "müller,10,1,2\n").encode("latin-1"), "not UTF-8"),
        (CLEAN + "x" * 5000 + ",10,1,2\n", "very long id"),
        (b"x" * 2_000_000, "no line end"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_bad_csv_names_the_cause(file, text, message):
    with pytest.raises(ur.InputError, match=message):
        ur.Log(file(text))


def test_unreadable_files(file, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "no file"),
        (file(CLEAN, "log.xlsx"), "Cannot tell the format"),
        (file(CLEAN, "log.parquet"), "Cannot read"),
        (file(gzip.compress(CLEAN.encode())[:-12], "log.csv.gz"), "Cannot read"),
    ]:
        with pytest.raises(ur.InputError, match=message):
            ur.Log(path)
    (tmp_path / "folder").mkdir()
    with pytest.raises(ur.InputError, match="holds no files"):
        ur.Log(tmp_path / "folder")
    with pytest.raises(ur.InputError, match="of type ndarray"):
        ur.Log(np.zeros((3, 3)))


def test_formulas_are_text_in_csv_and_come_back_unchanged(tmp_path):
    ids = ["=1+1", "@x", "-a", "+1", "'=b", "-1", "plain"]
    write_table(pl.DataFrame({"user_id": ids, "item_id": 1, "click": 1}), tmp_path / "a.csv")
    cells = open_table(tmp_path / "a.csv", "a").column("user_id").values.to_list()
    assert cells == ["'=1+1", "'@x", "'-a", "'+1", "''=b", "-1", "plain"]
    assert set(ur.Log(tmp_path / "a.csv").users.series) == set(ids)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file(file, tmp_path, failure):
    path = file(CLEAN)
    with pytest.raises((ur.InputError, KeyboardInterrupt)), files.atomic(path) as draft:
        draft.write_text("half")
        assert path.read_text() == CLEAN
        raise failure
    assert path.read_text() == CLEAN
    assert list(tmp_path.iterdir()) == [path]


def test_an_output_may_not_be_an_input_by_any_name(file, tmp_path):
    path = file(CLEAN)
    (tmp_path / "soft.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)
    for out, source in [("soft.csv", path), ("hard.csv", path), ("part.parquet", tmp_path)]:
        with pytest.raises(ur.InputError, match="would change the input"):
            files.check_output(tmp_path / out, [None, source])
    files.check_output(tmp_path / "other.csv", [path])
