"""The endpoints."""

from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp

from upliftrec import __version__
from upliftrec.data.visitors import is_anonymous
from upliftrec.errors import InputError
from upliftrec.ranking.options import ListOptions
from upliftrec.server import schema
from upliftrec.server.direct import Direct
from upliftrec.server.gate import Gate
from upliftrec.server.live import LiveModel
from upliftrec.server.predictions import predictions
from upliftrec.server.refusals import bad_input

# Handing a request to a thread costs more than a plain one takes. Larger ones go to threads, so
# that they hold up nobody else.
_INLINE_SLOTS_BY_CANDIDATES = 20_000
_INLINE_RECENT_BYTES = 4_000
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schema.Problem, "description": description}
    for status, description in {
        401: "The token is missing or wrong.",
        403: "There is no token, and the Host is not localhost.",
        408: "The body did not arrive in time.",
        413: f"The body is beyond {schema.MAX_BODY_BYTES:,} bytes.",
        422: "The request is malformed, beyond a limit, or does not fit the model.",
    }.items()
}


def create_app(live: LiveModel, token: str | None = None) -> ASGIApp:
    """The ASGI application. It has no page of docs, since those load scripts from a CDN."""
    app = FastAPI(
        title="UpliftRec",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    for kind in (InputError, RequestValidationError):
        app.add_exception_handler(kind, lambda _, error: bad_input(error))

    def respond(user: object, answer: dict[str, Any]) -> Response:
        if is_anonymous(user):
            live.metrics.anonymous_visitors.inc()
        elif answer["unknown_user"]:
            live.metrics.unknown_users.inc()
        if count := answer.get("unknown_items"):
            live.metrics.unknown_items.inc(count)
        return Response(to_json(answer), media_type="application/json")

    @app.post("/rerank", response_model=schema.Reranked, responses=_REFUSALS)
    async def rerank(body: schema.RerankRequest) -> Response:
        """Choose one user's list from a ranker's candidates."""
        loaded, user, keywords = live.loaded, body.user_id, body.keywords()
        size = len(body.item_ids) * (body.n or loaded.defaults.get("n", ListOptions.n))
        recent = len(to_json(body.recent)) if body.recent else 0
        describes = body.categories or body.facets
        if size > _INLINE_SLOTS_BY_CANDIDATES or recent > _INLINE_RECENT_BYTES or describes:
            return respond(user, await run_in_threadpool(loaded.rerank, user, **keywords))
        return respond(user, loaded.rerank(user, **keywords))

    @app.post("/predict", response_model=schema.Predicted, responses=_REFUSALS)
    async def predict(body: schema.PredictRequest) -> Response:
        """Give one user's expected outcome on each of some items."""
        answer = await run_in_threadpool(predictions, live.loaded, body)
        return Response(to_json(answer), media_type="application/json")

    @app.get("/recommend", response_model=schema.Recommended, responses=_REFUSALS)
    def recommend(query: Annotated[schema.RecommendQuery, Query()]) -> Response:
        """Choose one user's list from the whole catalogue."""
        return respond(query.user_id, live.loaded.recommend(query.user_id, **query.keywords()))

    @app.get("/health")
    async def health() -> schema.Health:
        """Answers once the model is warm. Needs no token."""
        return schema.Health(status="ok", model=live.loaded.version, stale=live.stale)

    @app.get("/metrics", response_class=Response, responses=_REFUSALS)
    async def metrics() -> Response:
        """In the text format of Prometheus."""
        return Response(live.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    if token is not None:
        spec = app.openapi()
        spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        spec["security"], spec["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    inner = Direct(app, "/predict", schema.PredictRequest, predict)
    return Gate(Direct(inner, "/rerank", schema.RerankRequest, rerank), token, live.metrics)
