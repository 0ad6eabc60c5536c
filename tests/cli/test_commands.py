import io
import os
import re
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest
from small_models import METHODS, candidates, fitted, world

import upliftrec as ur
from upliftrec.cli import main

COMMAND = [sys.executable, "-m", "upliftrec"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in a folder with a log, items, candidates and a model."""
    monkeypatch.chdir(tmp_path)
    world().log.write_parquet("log.parquet")
    world().items.write_csv("items.csv")
    candidates().write_csv("candidates.csv")
    fitted().save("model")

    def run(line, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def test_commands_give_what_python_gives(run, tmp_path):
    printed = run("fit log.parquet --items items.csv --out again")
    assert printed.out == "" and "300 users" in printed.err
    notes = [note.replace("`candidates=`", "--candidates") for note in fitted().notes]
    used, *said, _, command = printed.err.splitlines()[1:]
    assert used == "Columns used: user_id, item_id, click, slate_id, timestamp, position."
    assert said == notes and "--candidates" in notes[-1]
    assert "Next: " in run(command.removeprefix("  upliftrec ")).err
    (tmp_path / "users.csv").write_text("User ID\n7\n9999\n")
    limits = {"max_slots": {"*": 3, "c1": 1}, "min_slots": {"c2": 1}, "pinned": [4]}
    for line, expected in [
        ("recommend again", fitted().recommend()),
        (
            "recommend again --for-users users.csv -n 3 --exclude seen",
            fitted().recommend([7, 9999], 3, exclude="seen"),
        ),
        (
            "recommend again --max-slots 3 --max-slots c1=1 --min-slots c2=1 --pin 4",
            fitted().recommend(**limits),
        ),
        (
            "rerank again candidates.csv --strength 0.5 --jitter 1 --seed 2",
            fitted().rerank(candidates(), strength=0.5, jitter=1, seed=2),
        ),
        (
            "rerank again candidates.csv --policy mmr --set policy.relevance=0.2",
            fitted().rerank(candidates(), policy="mmr", policy_settings={"relevance": 0.2}),
        ),
        ("effects again --for-users users.csv", fitted().effects([7, 9999])),
    ]:
        printed = run(line)
        assert pl.read_csv(io.StringIO(printed.out), schema=expected.schema).equals(expected)
        assert ("1 of 2 users" in printed.err) == ("users.csv" in line)
    assert run("effects again --out effects.parquet").out == ""
    assert pl.read_parquet("effects.parquet").equals(fitted().effects())


def test_later_tables_may_use_the_logs_names_or_the_standard_ones(run):
    names = {"user_id": "member", "item_id": "sku"}
    world().log.rename(names).write_csv("own.csv")
    candidates().rename(names).write_csv("own_candidates.csv")
    run("fit own.csv --items items.csv --user member --item sku --out own")
    expected = run("rerank model candidates.csv").out
    assert run("rerank own own_candidates.csv").out == expected
    assert run("rerank own candidates.csv --items items.csv").out == expected


def test_flags_override_set_which_overrides_the_config(run, tmp_path):
    config = (
        'method = "adrf"\nseed = 1\nbins = 4\ngroups = 2\n[backend]\nname = "als"\nfactors = 4\n'
    )
    (tmp_path / "fit.toml").write_text("\ufeff" + config, "utf-8")
    run(
        "fit log.parquet --out m --config fit.toml --method mtef",
        "--set=bins=5",
        "--set=backend.factors=3",
    )
    model = ur.load("m")
    assert (model.method, model.seed, model.settings.bins, model.settings.groups) == (
        "mtef",
        1,
        5,
        2,
    )
    assert model.state.method.item_vectors().shape[1] == 3
    assert model.categories == ("cluster 1", "cluster 2")


def test_ones_own_policy_and_scores(run, tmp_path, monkeypatch):
    (tmp_path / "own_policy.py").write_text(
        "import numpy as np\n"
        "class Skip:\n"
        "    def __init__(self, by): self.by = by\n"
        "    def select(self, c, knowledge, n):\n"
        "        return c.indptr[:-1, None] + self.by + np.arange(n)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run("rerank model candidates.csv -n 1 --policy own_policy:Skip --set policy.by=4 --out a.csv")
    assert pl.read_csv("a.csv")["original_rank"].to_list() == [5] * 12
    run("fit log.parquet --items items.csv --scores candidates.csv --out own")
    run("recommend own --out b.csv")
    assert len(pl.read_csv("b.csv").join(candidates(), ["user_id", "item_id"])) == 120


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --out model", "no file absent.csv"),
        ("fit log.parquet --click position --out model", "--threshold"),
        ("fit log.parquet --out model --set nonsense=1", "no setting 'nonsense'"),
        ("fit log.parquet --out model --set nonsense", "KEY=VALUE"),
        ("fit log.parquet --out model --set backend.factors=2", "--backend"),
        ("fit log.parquet --out model --backend nowhere:Mine", "nowhere"),
        ("fit log.parquet --out model --config items.csv", "not valid TOML"),
        ("fit log.parquet --out model --user-vectors items.csv", "Give both"),
        ("fit log.parquet --out nowhere/model", "no folder"),
        ("fit log.parquet --out ./log.parquet", "would change the input"),
        ("fit log.parquet --items items.csv --out items.csv", "would change the input"),
        ("rerank model candidates.csv --out candidates.csv", "would change the input"),
        ("recommend model --items items.csv --out items.csv", "would change the input"),
        ("effects model --out model", "would change the input"),
        ("recommend model --out lists.xlsx", ".parquet"),
        ("recommend items.csv", "not an UpliftRec model"),
        ("recommend model --exclude liked", "'clicked', 'seen' or 'none'"),
        ("recommend model --set items=x", "no setting 'items'"),
        ("recommend model --max-slots c1", "CATEGORY=K"),
        ("recommend model --context home", "COLUMN=VALUE"),
        ("fit log.parquet --out model --context click", "both --click and --context"),
        ("fit log.parquet --out model --user item_id", "both --user and --item"),
        ("recommend model --threads 0", "--threads"),
        ("rerank model items.csv --out candidates.csv", "no column 'user_id'"),
    ],
)
def test_bad_input_exits_2_and_changes_no_file(run, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    printed = run(line, status=2)
    assert message in printed.err and printed.out == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


def test_help_imports_nothing_heavy():
    printed = python(
        "import atexit, sys; from upliftrec.cli import main\n"
        "heavy = {'numpy', 'polars', 'numba', 'pydantic'}\n"
        "atexit.register(lambda: print(heavy & set(sys.modules)))\n"
        "main(['--help'])"
    )
    assert "recommend" in printed and printed.endswith("set()\n")


def test_the_options_for_the_paper_stand_apart_and_last(run):
    rest, paper = run("fit --help").out.split("\nOnly for the paper's methods")
    wanted = ["user-features", "random-log", "validation", "groups", "samples", "histories"]
    assert re.findall(r"^  --([\w-]+)", paper, re.MULTILINE) == wanted
    assert all(f"  --{name} " in rest for name in ("out", "guard", "clicks", "facets", "scores"))
    assert "Only for the paper" not in run("rerank --help").out


def test_threads_reach_polars_numba_and_blas(run):
    printed = python(
        "import contextlib; from upliftrec.cli import main\n"
        "with contextlib.suppress(SystemExit):\n"
        "    main('effects model --threads 1 --out a.csv'.split())\n"
        "import numba, polars, threadpoolctl\n"
        "pools = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]\n"
        "print({polars.thread_pool_size(), numba.config.NUMBA_NUM_THREADS, *pools})"
    )
    assert printed == "{1}\n"


def on_terminal(command):
    if os.name != "posix":
        pytest.skip("needs a pseudo-terminal")
    ours, theirs = os.openpty()
    environment = os.environ | {"COLUMNS": "120", "TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 1 << 16):
                screen += chunk
    os.close(ours)
    return screen.decode()


def test_python_users_get_progress_bars_on_a_terminal_only(run):
    code = (
        "import upliftrec as ur, upliftrec.progress as bars; bars.PATIENCE = 0\n"
        "ur.load('model').rerank('candidates.csv')"
    )
    assert "Choosing lists" in on_terminal([sys.executable, "-c", code])
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b""


def test_a_terminal_gets_a_table_of_harmless_text(run):
    names = ["<script>x</script>", "=1+1", "[bold]x[/bold] y", "\x1b]0;title\x07"]
    pl.DataFrame({"item_id": [0, 900, 901, 902, 903], "category": ["c0", *names]}).write_csv(
        "new.csv"
    )
    line = "recommend model --items new.csv --exclude none"
    text = on_terminal([*COMMAND, *line.split()])
    assert all(name in text for name in [*names[:3], r"\x1b]0;title\x07", "of 1,500 rows"])
    assert names[3] not in text and "user_id,item_id" not in text
    assert ",'=1+1" in run(line).out


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
@pytest.mark.parametrize("out", ["lists.csv", "lists.parquet"])
def test_running_out_of_space_leaves_the_earlier_file(run, tmp_path, out):
    run("recommend model -n 1 --out", out)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limited = [
        "sh",
        "-c",
        'ulimit -f 8; exec "$@"',
        "sh",
        *COMMAND,
        "recommend",
        "model",
        "--out",
        out,
    ]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert done.returncode == 2 and "earlier file is intact" in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


REAL = {
    "coat/log.csv --items coat/items.csv": 290,
    "kuairec/small_matrix_sample.csv --items kuairec/item_categories.csv --item video_id "
    "--click watch_ratio --threshold 2 --category feat": 1411,
    "kuairand/random_interactions.csv --items kuairand/video_features_basic_pure.csv --item "
    "video_id --click is_click --time time_ms --category tag --category-sep ,": 256,
    "movielens-small/ratings.csv --items movielens-small/movies.csv --user userId --item movieId "
    "--rating rating --threshold 4 --category genres": 610,
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("line", REAL, ids=lambda line: line.split("/")[0])
def test_real_logs_run_unedited(run, data, line, method):
    run(f"fit --method {method} --out real", *(data / x if "/" in x else x for x in line.split()))
    run("recommend real --out lists.csv")
    lists = pl.read_csv("lists.csv", infer_schema=False)
    assert len(lists) == lists.n_unique(["user_id", "item_id"]) == 10 * REAL[line]
    run("rerank real lists.csv -n 5 --out reranked.parquet")
    assert len(pl.read_parquet("reranked.parquet")) == 5 * REAL[line]
    run("effects real --out effects.parquet")
    assert pl.read_parquet("effects.parquet")["ctr"].is_between(0, 1).all()


def test_tables_may_be_several_files_with_names_of_their_own(run):
    log, items = world().log, world().items
    for k in (0, 1):
        part = log.filter(pl.col("user_id") % 2 == k)
        part.drop("click").write_ndjson(f"shown{k}.jsonl")
        part.filter(click=1).select("slate_id", "item_id", "user_id").write_csv(
            f"clicks{k}.csv", include_header=False
        )
        items[k::2].rename({"item_id": "sku"}).write_csv(f"items{k}.csv")
    names = "--columns clicks:slate_id,item_id,user_id --columns items0.csv:item_id=sku"
    line = f"fit shown0.jsonl shown1.jsonl {names} --items items0.csv --items items1.csv --clicks"
    run(f"{line} clicks?.csv --out again")
    assert run("recommend again").out == run("recommend model").out
    for rest, message in [
        ("clicks0.csv clicks1.csv --out again", "whether clicks1.csv belongs to --clicks"),
        ("clicks?.csv --out clicks1.csv", "would change the input"),
        ("clicks?.csv --columns users:a=b --out again", "for no table that was given"),
    ]:
        assert message in run(f"{line} {rest}", status=2).err
    recent = "--recent shown*.jsonl --clicks clicks?.csv --columns clicks:slate_id,item_id,user_id"
    assert run(f"recommend model {recent}").out == run("recommend model --recent log.parquet").out
