"""Input beyond the stated limits is refused by a process that has little memory."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from small_models import fitted, world

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on data size")

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from upliftrec.cli import main
for line in sys.argv[1:]:
    try:
        main([*line.split(), "--threads", "1"])
    except SystemExit as stop:
        print(stop.code)
"""
REFUSALS = {
    "recommend boastful": "claims the shape",
    "recommend vast.csv": "not an UpliftRec model",
    "recommend model -n 1000000000": "less than or equal to 1000",
    "fit vast.csv --out x": "no line end",
    "fit log.csv --config vast.csv --out x": "beyond the limit of 1,048,576",
    "fit log.csv --items long_id.csv --out x": "a very long id",
    "fit log.csv --items long_cell.csv --out x": "a very long cell",
    "fit log.csv --items many_labels.csv --out x": "more than 1,000 labels",
    "fit log.csv --items many_categories.csv --out x": "beyond the limit of 100,000",
    "fit vast.jsonl --out x": "no line end",
    "fit blank.csv.gz --out x": "more blank lines than rows",
    "fit blank.jsonl.gz --out x": "more blank lines than rows",
    "fit line.csv.gz --out x": "no line end",
    "fit same.csv.gz --out x": "unpacks to over 250 times its size",
    "fit cut.csv.gz --out x": "the gzip file is cut short",
    "fit long_list.jsonl --out x": "a list of more than 10,000",
    "fit log.csv --reward reward --out x": "a reward beyond 1e+15",
}


def test_refusals_fit_in_a_gigabyte(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted().save("model")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    with zipfile.ZipFile("model") as honest, zipfile.ZipFile("boastful", "w") as boastful:
        for name in honest.namelist():
            boastful.writestr(name, header.getvalue() if name == "0.npy" else honest.read(name))
    with (tmp_path / "vast.csv").open("wb") as file:
        file.truncate(8 << 30)  # Sparse, so it takes no disk.
    (tmp_path / "vast.jsonl").symlink_to("vast.csv")
    start = b"user_id,item_id,click\n1,1,1\n"
    for name, (first, filler) in {  # Each unpacks to 4 GB.
        "blank.csv": (start, b"\n"),
        "blank.jsonl": (b"", b"\n"),
        "line.csv": (start, b"x"),
        "same.csv": (start, b"1,1,1\n"),
    }.items():
        member = gzip.compress(filler * (2**22 // len(filler)))
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(first) + member * 1000)
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(start * 100)[:-20])
    request = {"user_id": 1, "items": [1] * 10**6, "clicks": []}
    (tmp_path / "long_list.jsonl").write_text(json.dumps(request))
    world().log.head(100).with_columns(reward=1e20).write_csv("log.csv")
    for name, (ids, cells) in {
        "long_id": (["x" * 10**6], ["a"]),
        "long_cell": ([1], ["a|" * 10**6]),
        "many_labels": ([1], ["|".join(map(str, range(5000)))]),
        "many_categories": (range(100_001), range(100_001)),
    }.items():
        first = world().log["item_id"][0]
        table = {"item_id": [str(first), *map(str, ids)], "category": ["a", *map(str, cells)]}
        pl.DataFrame(table).write_csv(f"{name}.csv")
    done = subprocess.run([sys.executable, "-c", CAPPED, *REFUSALS], capture_output=True, text=True)
    (tmp_path / "vast.csv").unlink()
    assert done.stdout.split() == ["2"] * len(REFUSALS), done.stderr
    errors = [line for line in done.stderr.splitlines() if line.startswith("Error")]
    for error, expected in zip(errors, REFUSALS.values(), strict=True):
        assert expected in error
