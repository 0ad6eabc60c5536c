"""Awkward ids, short lists and bad files, through the command line and over HTTP."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import awkward
import polars as pl
import pytest
from small_models import METHODS, candidates, fitted, world

import upliftrec as ur

every_method = pytest.mark.parametrize("method", METHODS)
BOTH_USERS = dict.fromkeys(["7", "07"], awkward.ITEMS)


@every_method
def test_awkward_ids_and_short_lists_on_the_command_line(run, method):
    awkward.LOG.write_csv("log.csv")
    awkward.CATALOGUE.write_csv("items.csv")
    awkward.CANDIDATES.write_csv("candidates.csv")
    run(f"fit log.csv --items items.csv --method {method} --out model")
    run("recommend model --out lists.parquet")
    awkward.check(pl.read_parquet("lists.parquet"), awkward.UNCLICKED)
    assert "1 of 2 users" in run("rerank model candidates.csv --out lists.parquet")
    awkward.check(pl.read_parquet("lists.parquet"), BOTH_USERS)
    run("effects model --out effects.csv")
    assert "'=1+1" in pl.read_csv("effects.csv")["category"]


@every_method
def test_awkward_ids_and_short_lists_over_http(method, tmp_path):
    for module in ("fastapi", "uvicorn", "prometheus_client", "httpx"):
        pytest.importorskip(module)
    from servers import server

    def table(user, response):
        answer = response.raise_for_status().json()
        rows = enumerate(zip(answer["item_ids"], answer["categories"], strict=True), 1)
        return [{"user_id": user, "item_id": x, "category": c, "rank": k} for k, (x, c) in rows]

    awkward.model(method).save(tmp_path / "model")
    with server(tmp_path / "model") as client:
        rows = []
        for user in awkward.CLICKS:
            rows += table(user, client.get("/recommend", params={"user_id": user}))
        awkward.check(pl.DataFrame(rows), awkward.UNCLICKED)
        rows = []
        for (user,), own in awkward.CANDIDATES.group_by("user_id"):
            body = {"user_id": user, "item_ids": [*own["item_id"]], "scores": [*own["score"]]}
            rows += table(user, client.post("/rerank", json=body))
        awkward.check(pl.DataFrame(rows), BOTH_USERS)


@every_method
def test_candidates_in_a_csv_match_a_parquet_log_or_are_refused(run, method):
    world().log.write_parquet("log.parquet")
    world().items.write_parquet("items.parquet")
    run(f"fit log.parquet --items items.parquet --method {method} --out model")
    candidates().write_csv("candidates.csv")
    assert run("rerank model candidates.csv --out lists.parquet") == ""
    expected = fitted(method).rerank(candidates())
    assert pl.read_parquet("lists.parquet").rows() == expected.rows()
    for rows, message in [
        ("1,1,0.9\n1,2,NaN\n1,3,0.5", "NaN or infinite, first in row 3"),
        ("1,1,inf", "NaN or infinite, first in row 2"),
        ("1,sku1,0.9", "It has 'sku1', say, where the log has 0"),
        ("1,1,1\n1,,1\n1,,1", "2 rows have no id, first in row 3"),
    ]:
        Path("candidates.csv").write_text(f"user_id,item_id,score\n{rows}\n")
        assert message in run("rerank model candidates.csv", status=2)


@every_method
def test_an_empty_users_file_gives_a_header(run, method):
    fitted(method).save("model")
    Path("users.csv").write_text("user_id\n")
    for line in ("recommend", "recommend --jitter 1", "recommend --pin 1", "effects"):
        run(f"{line} model --for-users users.csv --out out.csv")
        assert pl.read_csv("out.csv").is_empty() and "category" in Path("out.csv").read_text()


def test_a_missing_header_and_a_mistyped_pin_are_pointed_out(run):
    fitted().save("model")
    candidates().write_csv("candidates.csv")
    Path("users.csv").write_text("3\n4\n")
    assert "add a header" in run("recommend model --for-users users.csv", status=2)
    assert "'9999' is no user's candidate" in run("rerank model candidates.csv --pin 9999")


@pytest.mark.parametrize(
    "line", ["recommend X", "rerank X log.csv", "effects X", "report X --out report.html"]
)
def test_every_command_names_a_bad_model(run, line):
    fitted().save("model")
    Path("cut").write_bytes(Path("model").read_bytes()[:5000])
    awkward.LOG.write_csv("log.csv")
    assert "truncated" in run(line.replace("X", "cut"), status=2)
    assert "not an UpliftRec model" in run(line.replace("X", "log.csv"), status=2)


@pytest.mark.parametrize(
    "line",
    [
        *(f"fit other.csv --{x} X --out X" for x in ("validation", "scores", "groups", "samples")),
        *(f"recommend other.csv --{x} X --out X" for x in ("for-users", "recent", "config")),
        "effects other.csv --for-users X --out X",
        "evaluate other.csv X --out X",
        "evaluate other.csv other.csv --against X --out X",
        "experiment X --arm arm --out X",
        "tune X --out X",
        "tune X --out best.toml --trials-out X",
    ],
)
def test_no_output_may_be_an_input(run, line):
    for name in ("input.csv", "other.csv"):
        awkward.LOG.write_csv(name)
    assert "would change the input" in run(line.replace("X", "input.csv"), status=2)
    assert Path("input.csv").read_text("utf-8") == awkward.LOG.write_csv()


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
@pytest.mark.parametrize("write", ["model.save('out.csv')", "write_table(lists, 'out.csv')"])
def test_a_process_killed_while_writing_leaves_the_earlier_file(run, write):
    fitted().save("model")
    Path("out.csv").write_text("earlier")
    code = (
        "import resource, signal, upliftrec as ur\n"
        "from upliftrec.data.output import write_table\n"
        "model = ur.load('model'); lists = model.recommend()\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"  # The system kills it at byte 4,096.
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"
    )
    assert subprocess.run([sys.executable, "-B", "-c", code + write]).returncode == -signal.SIGXFSZ
    assert Path("out.csv").read_text() == "earlier"
    assert 4096 in [path.stat().st_size for path in Path().rglob("*")]


@pytest.mark.skipif(os.name != "posix", reason="needs the CPU time of a child")
@pytest.mark.parametrize("method", ["dose", "mtef"])
def test_one_thread_takes_no_more_cpu_time_than_wall_time(run, method):
    big = ur.simulate(users=2000, items=1000)
    big.log.write_csv("log.csv")
    big.items.write_csv("items.csv")
    line = f"-m upliftrec fit log.csv --items items.csv --method {method} --threads 1 --out model"
    unlimited = {key: value for key, value in os.environ.items() if not key.endswith("_THREADS")}
    before, start = os.times(), time.perf_counter()
    subprocess.run([sys.executable, *line.split()], env=unlimited, check=True, capture_output=True)
    wall, after = time.perf_counter() - start, os.times()
    assert sum(after[2:4]) - sum(before[2:4]) < 1.1 * wall
