"""Requests and rules on the command line and over HTTP give the lists that Python gives."""

import json
from pathlib import Path

import polars as pl
import pytest
from pages import RULES, by_request, first_pages, model, one

FLAGS = "-n 6 --pin 4=2 --pin 9 --max-per creator=2 --max-slots 4 --max-slots jazz=1"
FLAGS += " --min-slots c3=2 --jitter 1"
CONFIG = """
n = 6
jitter = 1
blocked = [3, 5]
above = [7, 8]
pinned = {4 = 2}
max_per = {creator = 2}
context = {surface = "home"}
"""
HOME = {"context": {"surface": "home"}}


def test_the_command_line(run):
    def gives(line, expected):
        said = run(f"{line} --out out.parquet")
        assert pl.read_parquet("out.parquet").rows() == expected.rows()
        return said

    table, earlier = first_pages()
    model().save("model")
    table.write_csv("candidates.csv")
    Path("blocked.csv").write_text("item_id\n3\n5\n")
    Path("lists.toml").write_text(CONFIG)
    run("rerank model candidates.csv -n 3 --out earlier.csv")
    line = f"rerank model candidates.csv {FLAGS} --blocked blocked.csv --above earlier.csv"
    assert "Not met: --pin in " in gives(line, model().rerank(table, above=earlier, **RULES))
    assert "would change the input" in run(f"{line} --out earlier.csv", 2)
    assert "ids or one file" in run(f"{line} --above 3", 2)

    line = f"recommend model {FLAGS} --blocked 3 --blocked 5 --above 7 --context surface=home"
    gives(line, model().recommend(above=[7], **RULES, **HOME))
    options = {name: RULES[name] for name in ("n", "jitter", "blocked", "max_per")}
    expected = model().recommend(above=[7, 8], pinned={4: 2}, **options, **HOME)
    gives("recommend model --config lists.toml", expected)
    gives("effects model --context surface=home", model().effects(**HOME))
    for line in ("predict model candidates.csv", "trial model", "report model --out page.html"):
        assert "--context names 'page'" in run(f"{line} --context page=home", 2)


def test_the_server(tmp_path):
    for module in ("fastapi", "uvicorn", "prometheus_client", "httpx"):
        pytest.importorskip(module)
    from servers import server

    table, earlier = first_pages()
    options, unmet = RULES | {"max_per": {"creator": 2, "seller": 2}}, 0
    lists = by_request(model().rerank(table, above=earlier, **options))
    model().save(tmp_path / "model")
    with server(tmp_path / "model", "--blocked", 3) as client:
        for (user, slate), rows in by_request(table).items():
            above = by_request(earlier)[user, slate]["item_id"]
            body = options | {
                "user_id": user,
                "slate_id": slate,
                "item_ids": rows["item_id"].to_list(),
                "scores": rows["score"].to_list(),
                "categories": dict.fromkeys(range(150, 165), "c1|fresh"),
                "facets": {
                    "creator": {x: f"by {x % 2 * 99}" for x in range(150, 165)},
                    "seller": rows["seller"].to_list(),
                },
                "context": {"surface": rows["surface"][0]},
                "above": above.to_list(),
                "blocked": [5],  # It adds to the server's own.
            }
            answer = client.post("/rerank", json=body).raise_for_status().json()
            assert answer["item_ids"] == lists[user, slate]["item_id"].to_list()
            assert answer["jitter"] == lists[user, slate]["jitter"].to_list()
            broken = one(model(), rows, above=above, **options).unmet_rules
            assert answer.get("unmet_rules", []) == broken
            unmet += "pinned" in broken
        assert unmet and f'rules_total{{rule="pinned"}} {unmet}.0' in client.get("/metrics").text
        body = {"user_id": 0, "item_ids": [3, 5, 6], "scores": [3, 2, 1], "blocked": [5]}
        assert client.post("/rerank", json=body).json()["item_ids"] == [6]

        recent = {"item_id": list(range(20, 40)), "click": [1, 0] * 10}
        query = "n=6&pinned=4=2&pinned=9&blocked=5&max_per=creator=2&max_slots=4&max_slots=jazz=1"
        query += "&min_slots=c3=2&jitter=1&above=7&above=8&context=surface=home&user_id=5000"
        answer = client.get(f"/recommend?{query}&recent={json.dumps(recent)}").json()
        recent["user_id"] = [5000] * 20
        expected = model().recommend([5000], above=[7, 8], recent=recent, **RULES, **HOME)
        assert answer["item_ids"] == expected["item_id"].to_list() and not answer["unknown_user"]
        assert client.get("/recommend?user_id=0&max_slots=1").json()["unmet_rules"] == ["n"]
        for bad, cause in (("max_per=creator", "FACET=K"), ("recent=log.csv", "recent: Invalid")):
            assert cause in client.get(f"/recommend?user_id=0&{bad}").json()["detail"]

        body = {"user_id": 0, "item_ids": [1, 2]}
        expected = model().predict({"user_id": [0, 0], "item_id": [1, 2]}, **HOME)["prediction"]
        assert client.post("/predict", json=body | HOME).json()["predictions"] == expected.to_list()
        assert client.get("/openapi.json").is_success and "Traceback" not in client.log()
