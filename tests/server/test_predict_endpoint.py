"""/predict, and `at`, on a real server."""

import polars as pl
import pytest

import upliftrec as ur

for module in ("fastapi", "uvicorn", "prometheus_client", "httpx"):
    pytest.importorskip(module)

from servers import server  # noqa: E402

from upliftrec.server import schema  # noqa: E402


def test_the_server_predicts_and_ages_items_as_python_does(tmp_path):
    world = ur.simulate("news", users=300, items=400, seed=11)
    model = ur.UpliftRec().fit(ur.Log(world.log, world.items))
    model.save(tmp_path / "model")
    recent = world.serve(world.candidates(10, [3])).drop("user_id")
    items, at = [*recent["item_id"][:4], "new", "other"], world.time + 7200
    pairs = {"user_id": [3] * 6, "item_id": items, "category": [None] * 4 + ["c1|c2", None]}
    wanted = model.predict(pairs, recent=recent.with_columns(user_id=3), at=at)["prediction"]
    body = {"user_id": 3, "item_ids": items, "recent": recent.to_dict(as_series=False), "at": at}
    body["categories"] = {"new": ["c1", "c2"]}

    with server(tmp_path / "model") as client:

        def post(**changes):
            return client.post("/predict", json=body | changes)

        answer = post().raise_for_status().json()
        assert answer["predictions"] == wanted.to_list()
        assert (answer["unknown_user"], answer["unknown_items"]) == (False, 2)
        assert post(categories={"new": "c1|c2"}).json() == answer
        assert post(at=at + 86_400).json()["predictions"][0] < answer["predictions"][0]
        assert post(user_id=None).json() == post(user_id="nobody").json()
        assert post(user_id=None, recent=None).json()["unknown_user"]
        assert post(item_ids=["new"]).json()["predictions"] == [wanted[4]]

        for wrong in ({"at": "soon"}, {"item_ids": []}, {"n": 3}, {"recent": {"item_id": [1]}}):
            assert post(**wrong).status_code == 422
        assert "not clearly a time" in post(at="soon").json()["detail"]
        assert post(item_ids=[1] * (schema.MAX_CANDIDATES + 1)).status_code == 422

        when = pl.from_epoch(pl.Series([at + 86_400]))[0].isoformat()
        listed = client.get("/recommend", params={"user_id": 3, "at": when}).json()
        assert listed["scores"] == model.recommend([3], at=at + 86_400)["score"].to_list()
        assert listed["scores"] != model.recommend([3])["score"].to_list()
        assert "Traceback" not in client.log()
