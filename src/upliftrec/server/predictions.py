"""The answer to /predict."""

from typing import Any

from upliftrec.data.cells import split_cells
from upliftrec.data.ids import plain_id
from upliftrec.model.predict import predict_one
from upliftrec.progress import report_progress
from upliftrec.ranking.plan import make_plan
from upliftrec.server.loaded import LoadedModel
from upliftrec.server.schema import PredictRequest


def predictions(loaded: LoadedModel, body: PredictRequest) -> dict[str, Any]:
    state, inventory, categories = loaded.model.state, loaded.model.inventory, None
    if body.categories:
        by_id = {plain_id(item): cell for item, cell in body.categories.items()}
        cells = [by_id.get(plain_id(item)) for item in body.item_ids]
        categories = list(map(list, split_cells(cells, state.shared.columns.category_sep)))
    keywords = loaded.with_defaults(body.keywords())
    plan = make_plan(at=keywords.get("at"), context=keywords.get("context"))
    with report_progress(lambda *_: None):  # No bars on the server's terminal.
        values, unknown_user, unknown_items = predict_one(
            state, inventory, body.user_id, body.item_ids, plan, body.recent, categories
        )
    return {
        "predictions": [None if x != x else x for x in values.tolist()],
        "unknown_user": unknown_user,
        "unknown_items": unknown_items,
        "model": loaded.version,
    }
