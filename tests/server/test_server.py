import hashlib
import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import polars as pl
import pytest
from small_models import candidates, fitted, world

import upliftrec as ur
from upliftrec.data.arms import ARMS, OUTSIDE

for module in ("fastapi", "uvicorn", "prometheus_client", "httpx"):
    pytest.importorskip(module)

from prometheus_client.parser import text_string_to_metric_families  # noqa: E402
from servers import COMMAND, environment, eventually, server  # noqa: E402

from upliftrec.server import schema  # noqa: E402

TOKEN = "0123456789abcdef-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def request(user=3, **more):
    rows = candidates().filter(user_id=user)
    given = {"item_ids": rows["item_id"].to_list(), "scores": rows["score"].exp().to_list()}
    return {"user_id": user} | given | more


def version(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def metric(client, name):
    lines = client.get("/metrics").text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model"
    fitted().save(path)
    return path


@pytest.fixture(scope="module")
def client(model):
    with server(model) as client:
        yield client
        assert "Traceback" not in client.log() and "nobody" not in client.log()


HEAD = b"POST /rerank HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module", autouse=True)
def stalled(client):
    """Connections that stall while the other tests run: at once, in the head, and in the body."""
    length = b"Content-Length: 50\r\n"
    starts = [b"", HEAD, HEAD + length + b"\r\n{", HEAD + length + b"Expect: 100-continue\r\n\r\n"]
    with ExitStack() as stack:
        opened = [stack.enter_context(connect(client)) for _ in starts]
        for connection, start in zip(opened, starts, strict=True):
            connection.sendall(start)
        yield opened


def connect(client):
    return socket.create_connection(("127.0.0.1", client.base_url.port), 60)


def test_a_request_with_no_user_gets_the_populations_list(client):
    before = metric(client, "upliftrec_anonymous_visitors_total")
    for send in (
        lambda user: client.post("/rerank", json=request() | {"user_id": user}),
        lambda user: client.get("/recommend", params={"user_id": user or ""}),
    ):
        answer = send(None).raise_for_status().json()
        assert answer["unknown_user"] and answer == send(10**6).json()
    assert metric(client, "upliftrec_anonymous_visitors_total") == before + 2
    assert client.post("/rerank", json={"item_ids": [1], "scores": [1]}).status_code == 422


RECENT = {"item_id": list(range(40)), "click": [1, 0] * 20, "slate_id": sorted([1, 2, 3, 4] * 10)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n": 1000},
        {"n": 3, "strength": 0},
        {"exclude": "seen", "explore": 1, "max_shift": 1},
        {"score_kind": "value", "max_slots": {"*": 3, "c1": 1}, "min_slots": {"c2": 2}},
        {"pinned": request()["item_ids"][-2:], "max_slots": 4},
        {"jitter": 1, "seed": 5},
        {"recent": RECENT},
        {"recent": {"items": [[*range(150)]], "clicks": [[*range(75)]]}, "exclude": "clicked"},
    ],
)
def test_rerank_gives_what_python_gives(client, options):
    answer = client.post("/rerank", json=request(**options)).raise_for_status().json()
    expected = fitted().rerank_one(3, request()["item_ids"], request()["scores"], **options)
    assert answer["item_ids"] == expected.item_ids.tolist()
    assert answer["scores"] == expected.scores.tolist()
    assert answer["categories"] == expected.categories
    assert answer["original_ranks"] == expected.original_ranks.tolist()
    assert answer.get("jitter") == (expected.jitter.tolist() if "jitter" in options else None)


def test_new_users_and_items(client):
    users = metric(client, "upliftrec_unknown_users_total")
    body = {"user_id": "new", "item_ids": ["007", 2**70, 7], "scores": [3, 2, 1]}
    body["categories"] = {"007": ["c1", "<b>"], str(2**70): "c2"}
    answer = client.post("/rerank", json=body).json()
    assert answer["item_ids"] == ["007", 2**70, 7]
    assert answer["categories"][:2] == ["c1|<b>", "c2"]
    assert (answer["unknown_user"], answer["unknown_items"]) == (True, 2)
    assert not client.post("/rerank", json=body | {"recent": RECENT}).json()["unknown_user"]
    assert metric(client, "upliftrec_unknown_users_total") == users + 1
    bare = client.post("/rerank", json=body | {"categories": None}).json()
    assert bare["categories"][:2] == ["(none)", "(none)"]


@pytest.mark.parametrize("user", [7, "nobody", "users.csv"])
@pytest.mark.parametrize("options", [{}, {"n": 4, "pinned": [5, 6], "jitter": 1, "strength": 0.5}])
def test_recommend_gives_what_python_gives(client, user, options):
    answer = client.get("/recommend", params={"user_id": user} | options).raise_for_status().json()
    expected = fitted().recommend([user], **options)
    assert answer["item_ids"] == expected["item_id"].to_list()
    assert answer["scores"] == expected["score"].to_list()
    assert answer["unknown_user"] == (user != 7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 1001}, "n: Input should be less than or equal to 1000"),
        ({"item_ids": [1] * 10_001, "scores": [1] * 10_001}, "at most 10000 items"),
        ({"recent": {"item_id": [1] * 10_001}}, "at most 10000 items"),
        ({"categories": dict.fromkeys(map(str, range(1001)), "c1")}, "at most 1000 items"),
        ({"scores": [1]}, "40 items and 1 scores"),
        ({"item_ids": [1, None], "scores": [2, 1]}, "item_ids[1]"),
        ({"user_id": True}, "user_id"),
        ({"policy": "mmr"}, "policy: Extra inputs"),
        ({"items": "items.csv"}, "items: Extra inputs"),
        ({"recent": {"impressions": ["1-0 " * 9000] * 20}}, "limit of 100,000 entries"),
        ({"recent": "log.csv"}, "recent: Input should be an object"),
        ({"recent": {"item_id": [1]}}, "no column 'click'"),
        ({"max_per": {"seller": 1}}, "\"max_per\" names 'seller'"),
        ({"max_per": {"seller": 1}, "recent": RECENT}, '"max_per" names'),
    ],
)
def test_bad_requests_are_told_why(client, change, message):
    response = client.post("/rerank", json=request() | change)
    assert response.status_code == 422 and message in response.json()["detail"]


def test_an_option_that_no_request_has_is_named_as_the_servers_flag(client):
    response = client.get("/recommend", params={"user_id": 3, "pinned": "absent"})
    assert response.json()["detail"].endswith("add the item with --items.")


@pytest.mark.parametrize(
    "body", [b"", b"\xff", b"[" * 100_000, b'{"user_id":1,"item_ids":[1],"scores":[NaN]}'], ids=len
)
def test_bodies_that_are_not_json(client, body):
    assert client.post("/rerank", content=body).status_code == 422


def test_a_large_body_is_refused_before_it_is_sent(client):
    with connect(client) as connection:
        connection.sendall(
            b"POST /rerank HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    chunks = (b" " * 65_536 for _ in range(schema.MAX_BODY_BYTES // 65_536 + 1))
    assert client.post("/rerank", content=chunks).status_code == 413


def test_an_offer_of_http2_is_declined_and_the_body_is_read(client):
    expected = client.post("/rerank", json=request()).json()
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAMA",
    }
    for content in (body := json.dumps(request()).encode(), iter([body[:9], body[9:]])):
        assert client.post("/rerank", content=content, headers=offer).json() == expected
    head = HEAD + b"Content-Length: %d\r\nConnection: upgrade, close\r\nUPGRA" % len(body)
    with connect(client) as connection:
        connection.sendall(head)
        client.get("/health")  # So that the header arrives in two pieces.
        connection.sendall(b"DE: h2c\r\n\r\n" + body)
        assert json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2]) == expected
    assert "upgrade" not in client.log()


def test_a_crowded_body_costs_little(client):
    ids = [f'urn:a:b:[{{":{k}' for k in range(3000)]
    crowded = {"user_id": 3, "item_ids": ids, "scores": [1] * len(ids)}
    crowded["categories"] = {x: f"new {k}" if k % 2 else f"[{k}]" for k, x in enumerate(ids[:1000])}
    before = metric(client, "process_cpu_seconds_total")
    assert client.post("/rerank", json=crowded).json()["categories"][:2] == ["0", "new 1"]
    for more in (dict.fromkeys(map(str, range(300_000)), 0), {"recent": [[]] * 500_000}):
        for path in ("/rerank", "/predict"):
            response = client.post(path, json=request() | more)
            assert response.status_code == 422 and "10,000 keys" in response.json()["detail"]
    assert metric(client, "process_cpu_seconds_total") - before < 1


def test_ruled_out_candidates_are_left_out(client):
    body = b'{"user_id":3,"item_ids":[1,2,-1],"scores":[0.5,-Infinity,-3.4028235e38]}'
    assert client.post("/rerank", content=body).json()["item_ids"] == [1]


def test_ids_that_javascript_would_round_are_text_and_a_new_catalogue_is_served(model, tmp_path):
    from upliftrec.server.live import LiveModel

    today = world().items.with_columns(pl.col("item_id").cast(pl.Int64) + 2**53)
    today.write_parquet(tmp_path / "items.parquet")
    loaded = LiveModel(model, tmp_path / "items.parquet").loaded
    ids = loaded.recommend("3")["item_ids"]
    expected = fitted().recommend([3], items=today)["item_id"]
    assert len(ids) == 10 and ids == expected.cast(pl.String).to_list()
    answer = loaded.rerank(3, ids, list(range(10, 0, -1)))
    assert sorted(answer["item_ids"]) == sorted(ids) and not answer["unknown_items"]


def test_requests_cannot_add_metric_labels(client):
    for k in range(3):
        assert client.get(f"/made-up-{k}").status_code == 404
    assert "made-up" not in client.get("/metrics").text
    assert metric(client, 'upliftrec_request_seconds_count{endpoint="other",status="404"}') >= 3


def test_metrics_count_the_changed_lists_and_their_categories(client):
    def counts():
        families = text_string_to_metric_families(client.get("/metrics").text)
        names = "upliftrec_reranked_lists_total", "upliftrec_category_slots_total"
        samples = (x for family in families for x in family.samples if x.name in names)
        return Counter({tuple(x.labels.values()): x.value for x in samples})

    start, expected = counts(), Counter()
    category = dict(world().items.select("item_id", "category").iter_rows())
    for k in range(300):  # More than are held back at a time.
        body = request(k % 12, strength=k % 2, categories={"new": "made-up"})
        if k < 5:
            body["item_ids"][0] = "new"
        answer = client.post("/rerank", json=body).json()
        own = body["item_ids"][:10]
        expected[str(answer["item_ids"] != own).lower(),] += 1
        for side, items in (("before", own), ("after", answer["item_ids"])):
            for names in (category.get(item, "(other)").split("|") for item in items):
                expected.update({(name, side): 1 / len(names) for name in names})
    assert expected["true",] > 50 and expected["(other)", "before"] == 5
    assert dict(counts() - start) == pytest.approx(dict(expected))


def test_a_trial_returns_each_users_arm_and_counts_it(client):
    def counts():
        name = 'upliftrec_trial_lists_total{{arm="{}"}}'
        return Counter({arm: metric(client, name.format(arm)) for arm in (*ARMS, OUTSIDE)})

    start, lists = counts(), fitted().rerank(candidates(), trial=0.7)
    arms = dict(lists.select("user_id", "trial").iter_rows())
    for user, arm in arms.items():
        assert client.post("/rerank", json=request(user, trial=0.7)).json()["trial"] == arm
        query = {"user_id": user, "trial": 0.7}
        assert client.get("/recommend", params=query).json()["trial"] == arm
    assert "trial" not in client.post("/rerank", json=request()).json()
    assert len(set(arms.values())) > 3 and counts() - start == Counter(2 * [*arms.values()])


def test_the_age_of_the_data_counts_from_the_logs_last_row(client):
    latest = ur.Log(world().log).impressions.time.max()
    age = metric(client, "upliftrec_data_age_seconds")
    assert age == pytest.approx(time.time() - latest, abs=60)


def test_no_page_of_docs_and_no_foreign_host_name(client):
    assert client.get("/docs").status_code == client.get("/redoc").status_code == 404
    assert client.get("/recommend?user_id=1", headers={"Host": "pages.example"}).status_code == 403


def test_schemathesis_finds_no_server_error(client, tmp_path):
    pytest.importorskip("schemathesis")
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", str(client.base_url.join("/openapi.json")), "--seed=0", "--max-examples=40"]
    command += ["--checks=not_a_server_error,response_schema_conformance,status_code_conformance"]
    command += ["--phases=examples,coverage,fuzzing", "--suppress-health-check=all"]
    direct = os.environ | {"no_proxy": "*"}
    done = subprocess.run(command, cwd=tmp_path, env=direct, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'status="5' not in client.get("/metrics").text


def test_token_defaults_and_swaps_under_load(tmp_path):
    path, items = tmp_path / "model", tmp_path / "items.csv"
    fitted().save(path)
    world().items.write_csv(items)
    other = ur.UpliftRec().fit(ur.Log(world().log.filter(pl.col("user_id") < 99), world().items))
    body = request()
    with server(path, "--items", items, "-n", 4, token=TOKEN) as client:
        assert client.get("/health").json() == {
            "status": "ok",
            "model": version(path),
            "stale": False,
        }
        for headers in (
            {},
            {"Authorization": f"Bearer {TOKEN}x"},
            {"Authorization": b"Bearer \xff"},
        ):
            assert client.post("/rerank", json=body, headers=headers).status_code == 401
            assert client.get("/metrics", headers=headers).status_code == 401
        client.headers.update(BEARER)
        assert client.get("/openapi.json").json()["security"] == [{"token": []}]

        def ask():
            return client.post("/rerank", json=body).raise_for_status().json()

        def load():
            answers = []
            while not stop.wait(0.002):
                answers.append(ask())
            return answers

        expected, stop = {}, Event()
        with ThreadPoolExecutor(2) as pool:
            loads = [pool.submit(load) for _ in range(2)]
            try:
                for served in (fitted(), other, fitted(), other):
                    served.save(path)
                    new = version(path)
                    expected[new] = served.rerank_one(3, body["item_ids"], body["scores"], 4)[0]
                    eventually(lambda new=new: ask()["model"] == new)
                path.write_bytes(path.read_bytes()[:-100])
                eventually(lambda: client.get("/health").json()["stale"])
            finally:
                stop.set()
        for answer in (answer for done in loads for answer in done.result()):
            assert answer["item_ids"] == expected[answer["model"]].tolist()
        assert ask()["model"] == new and "is truncated" in client.log()

        # The catalogue moves on while the model file is broken, and a broken one changes nothing.
        retired = ask()["item_ids"][0]
        world().items.filter(pl.col("item_id") != retired).write_csv(items)
        eventually(lambda: retired not in ask()["item_ids"])
        fitted().save(path)
        eventually(lambda: not client.get("/health").json()["stale"])
        items.unlink()
        eventually(lambda: metric(client, "upliftrec_stale"))
        assert ask()["model"] == version(path) and retired not in ask()["item_ids"]


@pytest.mark.parametrize(
    ("arguments", "token", "message"),
    [
        # The model is absent, so nothing could start listening even if the check were gone.
        (["absent", "--host", "0.0.0.0"], None, "needs a token"),
        (["absent"], "", "must be 16"),
        (["absent", "--token-file", "token"], TOKEN, "The token in token must be 16"),
        (["absent"], None, "does not exist"),
    ],
)
def test_refusals_to_start(tmp_path, arguments, token, message):
    (tmp_path / "token").write_text("short\n")
    done = subprocess.run(
        [*COMMAND, *arguments], cwd=tmp_path, env=environment(token), capture_output=True, text=True
    )
    assert done.returncode == 2 and message in done.stderr


def test_a_warm_model_compiles_nothing_more(model):
    script = f"""
import gc, pathlib, numba
from upliftrec.server.live import LiveModel

def compiled():
    kernels = [x for x in gc.get_objects() if type(x) is numba.core.registry.CPUDispatcher]
    return {{(x.__name__, signature) for x in kernels for signature in x.signatures}}

loaded = LiveModel(pathlib.Path({str(model)!r})).loaded
warm, body = compiled(), {request()!r}
user = body.pop("user_id")
for options in ({{}}, {{"jitter": 1}}, {{"pinned": [9], "exclude": "clicked"}}, {{"explore": 2}}):
    loaded.rerank(user, **body, **options)
    loaded.rerank("new", **body, **options, recent={RECENT!r})
    loaded.recommend("new", **options)
for user in range(30):
    loaded.rerank(user, **body, trial=1.0)
assert warm and compiled() == warm, compiled() - warm
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("method", ["mtef", "adrf"])
def test_the_papers_methods_are_served_too(method, tmp_path):
    fitted(method).save(tmp_path / "model")
    with server(tmp_path / "model") as client:
        expected = fitted(method).rerank_one(3, request()["item_ids"], request()["scores"])
        assert client.post("/rerank", json=request()).json()["item_ids"] == expected[0].tolist()
        assert client.post("/rerank", json=request(explore=1)).status_code == 422


def test_stalled_requests_are_timed_out(stalled):
    answers = [connection.makefile("rb").read() for connection in stalled]
    assert answers[:2] == [b"", b""]
    assert all(b"HTTP/1.1 408" in x and b"did not arrive" in x for x in answers[2:])
