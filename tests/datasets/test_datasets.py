import hashlib
import shlex
import shutil
import threading
from dataclasses import replace
from datetime import datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest
import releases
from polars.testing import assert_frame_equal

import upliftrec as ur
from upliftrec import InputError, Log, __version__
from upliftrec.cli import main
from upliftrec.datasets.prepare import read_tables
from upliftrec.datasets.readers import load
from upliftrec.datasets.sources import SOURCES
from upliftrec.progress import report_progress


class Choosy(SimpleHTTPRequestHandler):
    """It refuses a client that does not say who it is."""

    def do_GET(self):
        if self.headers["User-Agent"] == f"upliftrec/{__version__}":
            super().do_GET()
        else:
            self.send_error(403)


@pytest.fixture
def server(tmp_path):
    """A loopback server of `tmp_path / "www"`."""
    (tmp_path / "www").mkdir()
    handler = partial(Choosy, directory=tmp_path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture
def publish(tmp_path, server, monkeypatch):
    """Serve a small release in place of the owners' archive."""

    def publish(name):
        folder = releases.write(tmp_path / "release", getattr(releases, name)())
        kind = "gztar" if SOURCES[name].url.endswith(".tar.gz") else "zip"
        archive = tmp_path / shutil.make_archive(tmp_path / "www" / name, kind, folder)
        checksum = "md5:" + hashlib.md5(archive.read_bytes()).hexdigest()
        source = replace(SOURCES[name], url=f"{server}/{archive.name}", checksum=checksum)
        monkeypatch.setitem(SOURCES, name, source)
        return archive

    return publish


def test_kuairec(publish, tmp_path):
    publish("kuairec")
    tables = load("kuairec", cache=tmp_path / "cache")
    assert tables.log.select("item_id", "click").rows() == [(2, 0), (1, 1)]
    assert tables.random.select("item_id", "click").rows() == [(0, 1)]
    assert tables.items["category"].to_list() == [["8"], ["27", "9"], ["9"]]
    assert tables.users.row(0) == (0, "high_active", "(0,10]", "0", "0", "61-90")
    assert not list((tmp_path / "cache").rglob("README.md"))


def test_kuairand(publish, tmp_path):
    publish("kuairand")
    tables = load("kuairand", cache=tmp_path / "cache")
    assert tables.log.select("item_id", "click").rows() == [(0, 1), (1, 0)]
    assert tables.log["timestamp"][0] == pytest.approx(1649675512.388, abs=1e-4)
    assert tables.random["item_id"].to_list() == [2]
    assert tables.items["category"].to_list() == [["39"], ["20", "43"], []]
    assert tables.users is None


def test_a_download_reports_progress_and_happens_once(publish, tmp_path):
    archive = publish("coat")
    stages = []
    with report_progress(lambda stage, done, total: stages.append(stage)):
        first = load("coat", cache=tmp_path / "cache")
    assert "Downloading" in stages
    archive.unlink()
    assert load("coat", cache=tmp_path / "cache").log.equals(first.log)


def test_a_changed_archive_is_refused_and_not_kept(publish, tmp_path):
    archive = publish("coat")
    archive.write_bytes(archive.read_bytes()[:-1])
    with pytest.raises(InputError, match="checksum differs"):
        load("coat", cache=tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())
    with pytest.raises(InputError, match="not the Coat archive"):
        load("coat", archive, cache=tmp_path / "cache")


def test_a_missing_archive_names_the_remedies(publish, tmp_path, server):
    archive = publish("coat")
    moved = archive.rename(archive.with_name("mirror.zip"))
    with pytest.raises(InputError, match=r"404.*`url=`.*`data=`"):
        load("coat", cache=tmp_path / "cache")
    mirrored = load("coat", cache=tmp_path / "cache", url=f"{server}/mirror.zip")
    assert mirrored.log.equals(load("coat", moved, cache=tmp_path / "other").log)


def test_yahoo_is_read_from_ones_own_copy(tmp_path):
    with pytest.raises(InputError, match="cannot be downloaded"):
        load("yahoo")
    tables = load("yahoo", releases.write(tmp_path, releases.yahoo()))
    assert (len(tables.log), len(tables.random), tables.log["user_id"].min()) == (640, 320, 1)
    assert tables.users["user_id"].to_list() == list(range(1, 21))
    assert (tables.log["click"] == (tables.log["rating"] >= 4)).all()


def test_yahoo_as_research_code_holds_it_gives_the_same_tables(tmp_path):
    released = load("yahoo", releases.write(tmp_path / "released", releases.yahoo()))
    (folder := tmp_path / "copy").mkdir()
    for name, table in {"user.txt": released.log, "random.txt": released.random}.items():
        rows = table.select(pl.col("user_id", "item_id") - 1, "rating")
        rows.write_csv(folder / name, include_header=False)
    copy = load("yahoo", folder)
    assert all(getattr(copy, x).equals(getattr(released, x)) for x in ("log", "random", "items"))


@pytest.mark.parametrize(
    ("name", "file", "text", "cause"),
    [
        ("coat", "coat/test.ascii", "1 0\n0 1\n", r"test\.ascii.*\(2, 2\)"),
        ("coat", "coat/train.ascii", "1 x\n", r"train\.ascii.*'x'"),
        ("kuairec", "KuaiRec 2.0/data/big_matrix.csv", "a,b\n1,2\n", r"big_matrix.*user_id"),
        ("yahoo", "ydata-ymusic-rating-study-v1_0-test.txt", "1\t2\t5\n1\t3\n", "row 2 has no rat"),
        ("yahoo", "copy/ydata-ymusic-rating-study-v1_0-test.txt", "", "one copy"),
    ],
)
def test_damaged_files_are_named(tmp_path, name, file, text, cause):
    releases.write(tmp_path, getattr(releases, name)() | {file: text})
    with pytest.raises(InputError, match=cause):
        load(name, tmp_path)


def test_real_coat_equals_its_tables(data):
    tables = load("coat", data / "coat" / "original")
    for name in "log", "random", "items":
        expected = pl.read_csv(data / "coat" / f"{name}.csv")
        assert getattr(tables, name).select(expected.columns).rows() == expected.rows()


def test_real_kuairec_columns(data, tmp_path):
    for name in "big_matrix.csv", "small_matrix.csv":
        shutil.copy(data / "kuairec" / "big_matrix_head100.csv", tmp_path / name)
    shutil.copy(data / "kuairec" / "item_categories.csv", tmp_path)
    tables = load("kuairec", tmp_path)
    assert (len(tables.log), len(tables.items)) == (100, 10728)


def test_the_command_prepares_tables_that_a_log_reads(publish, tmp_path, capsys):
    publish("kuairand")
    out = tmp_path / "new" / "kuairand"
    with pytest.raises(SystemExit, match="0"):
        main(["data", "kuairand", "--cache", str(tmp_path / "cache"), "--out", str(out)])
    assert "CC BY-SA 4.0" in capsys.readouterr().err
    log = Log(out / "log.parquet", out / "items.parquet")
    assert (len(log), len(log.items), len(log.align(out / "random.parquet"))) == (2, 3, 1)


def command(*words, status=0):
    with pytest.raises(SystemExit, match=str(status)):
        main(list(map(str, words)))


def next_command(capsys):
    return shlex.split(capsys.readouterr().err.partition("Next: upliftrec ")[2])


def test_ranklens_is_downloaded_and_left_as_it_is(tmp_path, server, monkeypatch, capsys):
    (tmp_path / "www" / "events.jsonl.gz").write_bytes(events := releases.ranklens())
    checksum = "md5:" + hashlib.md5(events).hexdigest()
    source = replace(SOURCES["ranklens"], url=f"{server}/events.jsonl.gz", checksum=checksum)
    monkeypatch.setitem(SOURCES, "ranklens", source)
    out, cache = tmp_path / "my data", ["--cache", tmp_path / "cache"]
    for given in ([], ["--data", out], ["--data", out / "events.jsonl.gz"]):
        command("data", "ranklens", "--out", out, *cache, *given)
        fit = next_command(capsys)
        assert fit[:2] == ["fit", str(out / "events.jsonl.gz")]
        assert (out / "events.jsonl.gz").read_bytes() == events
    log = pl.read_parquet(out / "log.parquet").select("item_id", "click", "position")
    assert log.rows() == [("5", 0, 1), ("3", 1, 2), ("4", 0, 3)]
    assert pl.read_parquet(out / "items.parquet").row(0)[:3] == ("3", "comedy|drama", "comedy")
    command(*fit)
    assert ur.load(out / "model").categories == ("comedy", "drama")


def test_real_ranklens_equals_its_tables(data, tmp_path):
    command("data", "ranklens", "--data", data / "ranklens", "--out", tmp_path)
    for name in "log.parquet", "items.parquet":
        ours, theirs = (pl.read_parquet(x / name) for x in (tmp_path, data / "ranklens"))
        assert_frame_equal(ours.cast({"item_id": int}), theirs, check_dtypes=False)


def test_movielens(publish, tmp_path):
    publish("movielens")
    tables = load("movielens", cache=tmp_path / "cache")
    assert tables.log.select("item_id", "rating", "click").rows() == [(1, 4, 1), (3, 3.5, 0)]
    assert tables.items.rows() == [(1, "Comedy|Drama"), (3, "Drama")]


def test_mind_from_its_folders_or_its_archives(tmp_path, capsys):
    folder = releases.write(tmp_path / "mind", releases.mind())
    tables = load("mind", folder)
    first, second = datetime(2019, 11, 9, 13, 5), datetime(2019, 11, 10, 0, 0, 1)
    assert tables.log.columns == ["user_id", "item_id", "click", "slate_id", "timestamp"]
    assert tables.log.rows()[1:3] == [("U7", "N1", 1, 1, first), ("U8", "N3", 1, 2, second)]
    assert tables.validation.select("item_id", "click").rows() == [("N4", 1), ("N1", 0)]
    assert tables.items["category"].to_list() == ["news", "sports", "news", "tv"]
    assert load("mind", folder / "MINDsmall_dev").log.equals(tables.validation)

    for part in folder.iterdir():
        shutil.make_archive(tmp_path / "zips" / part.name, "zip", part)
    out, cache = tmp_path / "out", tmp_path / "cache"
    command("data", "mind", "--data", tmp_path / "zips", "--out", out, "--cache", cache)
    command(*next_command(capsys))
    assert read_tables(out).validation.equals(tables.validation) and not list(cache.iterdir())
    assert ur.load(out / "model").categories == ("news", "sports", "tv")


def test_ebnerd_from_its_folder_or_its_archive(tmp_path):
    folder = releases.ebnerd(tmp_path / "ebnerd_demo")
    for copy in (folder, Path(shutil.make_archive(folder, "zip", folder))):
        tables = load("ebnerd", copy, cache=tmp_path / "cache")
        assert tables.log.columns == ["user_id", "item_id", "click", "slate_id", "timestamp"]
        assert tables.log["item_id"].to_list() == [12, 11, 11, 13, 12]
        assert tables.log["click"].to_list() == [0, 1, 0, 1, 1]
        assert tables.validation.row(0) == (5, 12, 0, 25, datetime(2023, 5, 25, 7))
        assert tables.items.row(0) == (11, "sport", [196, 271])
    assert len(Log(tables.log, tables.items)) == 5


def test_own_copies_that_cannot_be_used_are_explained(tmp_path):
    folder = releases.write(tmp_path / "mind", releases.mind())
    twice = shutil.copytree(folder, tmp_path / "twice")
    shutil.copytree(folder / "MINDsmall_train", twice / "MINDlarge_train")
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    (folder / "MINDsmall_dev" / "news.tsv").unlink()
    for name, copy, message in [
        ("mind", None, "cannot be downloaded"),
        ("mind", tmp_path / "absent", "There is no"),
        ("ebnerd", folder, "holds no behaviors.parquet"),
        ("mind", folder / "MINDlarge_test", "no clicks"),
        ("mind", folder, "no file .*news.tsv"),
        ("mind", twice, "one training part"),
        ("mind", tmp_path / "cut.zip", "not a whole zip"),
    ]:
        with pytest.raises(InputError, match=message):
            load(name, copy, cache=tmp_path / "cache")
