import io
import subprocess
import sys
import tomllib

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import upliftrec as ur


def simulate(folder, words):
    command = [sys.executable, "-m", "upliftrec", "simulate", *words.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(("format", "read"), [("csv", pl.read_csv), ("parquet", pl.read_parquet)])
def test_writes_a_world_and_scores_lists_in_it(tmp_path, format, read):
    words = f"--out w --preset mood --set users=40 --seed 3 --candidates 5 --format {format}"
    assert simulate(tmp_path, words).returncode == 0
    world = ur.simulate("mood", users=40, seed=3)
    for name in ("log", "items", "catalog"):
        written = read(tmp_path / "w" / f"{name}.{format}")
        assert_frame_equal(written, getattr(world, name), check_dtypes=False)
    assert len(list((tmp_path / "w").iterdir())) == 6

    done = simulate(tmp_path, f"--config w/world.toml --lists w/candidates.{format}")
    given, ranker, best = pl.read_csv(io.StringIO(done.stdout))["clicks"]
    assert given == ranker == pytest.approx(world.clicks(world.candidates(5)).mean())
    assert best > given


def test_a_world_with_an_ordinary_ranker_is_rebuilt_from_its_settings(tmp_path):
    words = "--out w --preset choice --set users=40 --set slate_lengths=[4,30] --set anonymous=0.2"
    assert simulate(tmp_path, words).returncode == 0
    world = ur.simulate(**tomllib.loads((tmp_path / "w" / "world.toml").read_text()))
    assert world.settings.slate_lengths == (4, 30)
    for name, table in {"log": world.log, "candidates": world.candidates()}.items():
        assert_frame_equal(pl.read_csv(tmp_path / "w" / f"{name}.csv"), table, check_dtypes=False)


def test_a_real_log_is_never_overwritten(tmp_path):
    (tmp_path / "log.csv").write_text("mine")
    done = simulate(tmp_path, "--out . --set users=5")
    assert done.returncode == 2
    assert "another folder" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
