"""Files as they really arrive: odd quotes and headers, JSON Lines, and tables in several parts."""

import csv
import gzip
import io
import json
import re
import uuid
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_models import fitted

import upliftrec as ur
from upliftrec.data.formats import delimited, json_lines
from upliftrec.data.output import write_table
from upliftrec.data.tables import open_table

LOG = {"user_id": [1, 1, 2], "item_id": [7, 8, 9], "click": [1, 0, 1]}
EXPECTED = ["user_id", "item_id", "category"]


@pytest.fixture
def file(tmp_path):
    def write(text, name="a.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def rows(source):
    return open_table(source, "it", EXPECTED).frame().rows()


def served(log):
    users, items = log.users.decode(log.impressions.user), log.items.decode(log.impressions.item)
    return {"user_id": list(users), "item_id": list(items), "click": list(log.impressions.outcome)}


def lines(*objects):
    return "".join(json.dumps(x) + "\n" for x in objects)


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ('item_id\ttitle\n1\t"open\n2\tplain\n3\t19"\n', ['"open', "plain", '19"']),
        ('item_id\ttitle\n1\t"Al" sings\n2\t"a\nb"\n', ['"Al" sings', "a\nb"]),
        ('item_id,title\n1,Tablet 8" case\n2,x\n3,9" x\n', ['Tablet 8" case', "x", '9" x']),
        ('item_id,title\n1,"19\\""\n2,x\n3,"a \\"b\\", c"\n', ['19"', "x", 'a "b", c']),
        ('item_id,title\n1,"one\ntwo, three"\n2,"C:\\"\n', ["one\ntwo, three", "C:\\"]),
        ('"item\nid","the\r\ntitle"\n1, "a, b"\n2,"c" \n', ["a, b", "c"]),
        ("item_id,title\n1,a\n\ufeffitem_id,title\n2,b\n", ["a", "b"]),
        ('item_id,title\n1,a\n"item_id","title"\r\n2,b\r', ["a", "b"]),
        ('item_id::title\n1::"a, b\n2::c: d\n', ['"a, b', "c: d"]),
    ],
)
def test_no_row_is_lost_or_gained(file, text, titles):
    assert rows(file(text)) == [(str(k + 1), title) for k, title in enumerate(titles)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('item_id,title\n1,"open\n2,x\n3,19"\n', "row 2 opens a quote"),
        ('item_id,title\n1,"a\nb"\n\n2,"cut sho', "row 4 has a quote that is not closed"),
        ("item_id,title\na,b\ntitle,item_id\nc,d\n", "row 3 is a second header"),
        ("item_id,title\n1,b\n2,c,,,d\n", "row 3 has more cells"),
    ],
)
def test_rows_in_doubt_are_named(file, text, message):
    with pytest.raises(ur.InputError, match=message):
        rows(file(text))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text('a,"\n', max_size=10), st.integers(0, 70))
def test_only_plainly_quoted_rows_go_to_polars(text, padding):
    text, cell = "a" * padding + "," * bool(padding) + text, r'(?:"(?:[^"\n]|"")*"|[^",\n]*)'
    is_plain = re.fullmatch(rf"{cell}(?:[,\n]{cell})*", text) is not None
    assert delimited._wraps(text.encode(), ",", "\n") == is_plain


cells = st.text('ab1 ,"\n\\é', max_size=5).map(str.strip)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.integers(-1, 20).map(str), cells, cells), min_size=1, max_size=12),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([16, 1 << 20]),
)
def test_what_a_csv_writer_wrote_comes_back_from_blocks_of_any_size(
    tmp_path_factory, table, quoting, size
):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "written.csv"
    csv.writer(text, quoting=quoting).writerows([EXPECTED, *table])
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", size)
        try:
            assert rows(path) == [tuple(cell or None for cell in row) for row in table]
        except ur.InputError as error:  # Only a cell whose lines look like rows may be refused.
            assert "take in the rows" in str(error)
            assert any("\n" in cell for row in table for cell in row)


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("a.inter", "user_id:token\titem_id:token\tclick:float\n1\t7\t1\n1\t8\t0\n2\t9\t1\n", None),
        ("a.txt", "user_id item_id click\n1 7 1\n1 8 0\n2 9 1\n", None),
        ("a.dat", "1::7::1::x\n1::8::0::y\n2::9::1::z\n", "user_id,item_id,click,"),
        ("a.txt", "1 7 1\n1 8 0\n2 9 1\n", ["user_id", "item_id", "click"]),
        ("a.csv", "user_id,item_id,click\n1,7,1\n1,8,0\n2,9,1\n", "user_id,item_id,click"),
        ("a.csv", "who,item_id,sku,click\n1,0,7,1\n1,0,8,0\n2,0,9,1\n", "user_id=who,item_id=sku"),
    ],
)
def test_other_headers_and_none(file, name, text, columns):
    assert served(ur.Log(ur.table(file(text, name), columns))) == LOG


def test_advice_on_headers_can_be_followed(file):
    for source, message in [
        (file("1::7::1\n2::8::0\n", "a.dat"), 'a row of data.*columns="A,B,C"'),
        (ur.table(file("1,7,1\n", "b.csv"), "user_id,item_id"), "2 names.*3 cells"),
        (ur.table(file("u,i,c\n1,7,1\n", "c.csv"), "user_id,item_id,click"), "has a header"),
    ]:
        with pytest.raises(ur.InputError, match=message):
            ur.Log(source)


def test_each_table_may_have_its_own_name_for_items(file):
    log = pl.DataFrame(LOG).rename({"item_id": "sku"})
    items = file("product:token\tclass:token_seq\n7\ta b\n8\tb\n9\tc\n", "a.item")
    with pytest.raises(ur.InputError, match='columns="item_id=NAME"'):
        ur.Log(log, items, item="sku")
    named = ur.table(items, {"item_id": "product", "category": "class"})
    assert list(ur.Log(log, named, item="sku").categories.series) == ["a", "b", "c"]
    asked = pd.DataFrame({"user_id": 1, "asin": [3, 4], "score": [0.5, 0.7]})
    lists = fitted().rerank(ur.table(asked, "item_id=asin"), strength=0)
    assert lists["item_id"].tolist() == [4, 3]


@pytest.mark.parametrize(
    "cell", ["[{'id': 9, 'name': 'Jazz'}]", "[['A', 'B']]", '{"id": 9}', [{"id": 9}], [["A"]]]
)
def test_records_are_not_taken_for_categories(cell):
    with pytest.raises(ur.InputError, match="column 'category'"):
        ur.Log(LOG, {"item_id": [7], "category": [cell]})


def test_json_lines_keep_every_key_and_value(file, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 64)
    text = lines(
        {"user": {"id": 2**64}, "Item ID": 7, "click": True, "junk": [1, {"a": [2]}]},
        {"click": 0, "Item ID": "007", "user": {"id": "a"}, "junk": 3},
        {"user": {"id": 1}, "Item ID": 9.0, "click": 1, "late": [{"name": "tag", "value": "x"}]},
    )
    path = file(gzip.compress(("\ufeff" + text.replace("\n", "\r\n\n")).encode()), "a.jsonl.gz")
    log = ur.Log(path, category="tag")
    assert served(log) == {
        "user_id": ["1", str(2**64), "a"],
        "item_id": ["9", "7", "007"],
        "click": [1, 1, 0],
    }
    assert list(log.categories.series) == ["(none)", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "is empty"),
        ('{"user_id": 1}\n\n{"user_id": 1', "line 3 is not valid JSON"),
        ('[\n{"user_id": 1}]', "line 1 starts a JSON array"),
        ("7", "line 1 is not a JSON object"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "nested too deeply"),
        (lines({"user_id": 1}).encode("utf-16"), "not UTF-8"),
        (lines({str(k): k for k in range(10_001)}), "beyond the limit of 10,000"),
        ("\n" + lines(*({"user_id": 1, "click": 1, "item_id": x} for x in (1, None))), "row 3"),
    ],
    ids=range(8),
)
def test_bad_json_lines_name_the_cause(file, text, message):
    with pytest.raises(ur.InputError, match=message):
        ur.Log(file(text, "a.jsonl"))


def test_lists_and_globs_of_any_formats(file, tmp_path):
    frame = pl.DataFrame(LOG)
    paths = [tmp_path / name for name in ("p1.csv.gz", "p2.jsonl", "p3.parquet")]
    for k, path in enumerate(paths):
        write_table(frame[k].rename({"user_id": ["user_id", "userId", "User ID"][k]}), path)
    file("", "p4.csv")
    for source in (paths, [*map(str, paths), paths[0]], tmp_path / "p*", tmp_path):
        assert served(ur.Log(source)) == LOG
    file("user_id,item_id,click\n3,,1\n", "p5.csv")
    with pytest.raises(ur.InputError, match=r"no id, first in row 2 of .*p5\.csv"):
        ur.Log(tmp_path / "p*")
    with pytest.raises(ur.InputError, match="no file"):
        ur.Log(tmp_path / "q*")


def test_parquet_parts_need_not_agree(tmp_path):
    frame = pl.DataFrame(LOG)
    frame[0].cast(pl.Int32).with_columns(category=None).write_parquet(tmp_path / "a.parquet")
    frame[1].with_columns(category=pl.lit("x"), more=1).write_parquet(tmp_path / "b.parquet")
    frame[2].select(pl.col("click") > 0, "item_id", "user_id").write_parquet(tmp_path / "000_0")
    log = ur.Log(tmp_path)
    assert (served(log), list(log.categories.series)) == (LOG, ["(none)", "x"])
    frame.with_columns(item_id=datetime(2024, 1, 1)).write_parquet(tmp_path / "c.parquet")
    with pytest.raises(ur.InputError, match=r"'item_id' holds Int64 in .*c\.parquet"):
        ur.Log(tmp_path)
    (tmp_path / "c.parquet").rename(tmp_path / "notes").write_text("hello")
    with pytest.raises(ur.InputError, match=r"Cannot tell the format of .*notes"):
        ur.Log(tmp_path)


def test_folder_names_are_text(tmp_path):
    for folder in ("user_id=007/category=1.10", "user_id=7/category=a%2Fb"):
        (tmp_path / folder).mkdir(parents=True)
        part = pl.DataFrame({"item_id": len(folder), "click": [0]})
        part.write_parquet(tmp_path / folder / "0.parquet")
    for source in (tmp_path, tmp_path / "*" / "*" / "*.parquet", [*tmp_path.rglob("*.parquet")]):
        log = ur.Log(source)
        assert list(log.users.series) == ["7", "007"]
        assert list(log.categories.series) == ["1.10", "a/b"]


@pytest.mark.parametrize("zone", ["+05:30", "GMT+08:00", "PST"])
def test_times_in_any_zone(tmp_path, zone):
    times = pa.array([1_700_000_000] * 3, pa.timestamp("s", zone))
    table = pa.table(LOG | {"timestamp": times})
    pq.write_table(table, tmp_path / "a.parquet")
    local = datetime.fromtimestamp(1_700_000_000, timezone(timedelta(hours=5.5)))
    for source in (table, tmp_path / "a.parquet", pd.DataFrame(LOG | {"timestamp": local})):
        assert ur.Log(source).impressions.time.tolist() == [1_700_000_000] * 3
    write_table(fitted().predict(tmp_path / "a.parquet"), tmp_path / "b.csv")
    assert ur.Log(tmp_path / "b.csv").impressions.time.tolist() == [1_700_000_000] * 3


def test_uuids_and_decimals_are_ids_in_every_call(tmp_path):
    users = [uuid.UUID(int=k * 2**120 + 255) for k in (1, 1, 2)]
    log = LOG | {"user_id": users, "item_id": list(map(Decimal, ("7", "8.0", "9")))}
    stored = pa.table(LOG | {"user_id": pa.array([x.bytes for x in users], pa.binary(16))})
    pq.write_table(stored, tmp_path / "a.parquet")
    for source in (log, pd.DataFrame(log), tmp_path / "a.parquet"):
        assert served(ur.Log(source)) == LOG | {"user_id": list(map(str, users))}
    model = ur.UpliftRec().fit(log)
    assert sorted(model.recommend(users[0])["item_id"]) == [8, 9]
    one = model.rerank_one(users[0], log["item_id"], [3, 2, 1], exclude="clicked", recent=log)
    many = model.rerank(log | {"user_id": users[:1] * 3, "score": [3, 2, 1]}, exclude="clicked")
    assert list(one.item_ids) == list(many["item_id"]) == [8, 9]
