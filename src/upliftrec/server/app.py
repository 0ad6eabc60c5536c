"""The endpoints."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from upliftrec import __version__
from upliftrec.core.errors import InputError
from upliftrec.server import schema
from upliftrec.server.gate import Gate, refusal
from upliftrec.server.live import LiveModel

# Handing a request to a thread costs more than a plain one takes. Larger ones go to threads, so
# that they hold up nobody else.
_INLINE_SLOTS_BY_CANDIDATES = 20_000
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schema.Problem, "description": description}
    for status, description in {
        401: "The token is missing or wrong.",
        403: "There is no token, and the Host is not localhost.",
        413: f"The body is beyond {schema.MAX_BODY_BYTES:,} bytes.",
        422: "The request is malformed, beyond a limit, or does not fit the model.",
    }.items()
}


def create_app(live: LiveModel, token: str | None = None) -> FastAPI:
    """The ASGI application. It has no page of docs, since those load scripts from a CDN."""
    app = FastAPI(
        title="UpliftRec",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(Gate, token=token, metrics=live.metrics)
    app.add_exception_handler(InputError, _bad_input)
    app.add_exception_handler(RequestValidationError, _bad_input)

    def respond(answer: dict[str, Any]) -> Response:
        if answer["unknown_user"]:
            live.metrics.unknown_users.inc()
        if count := answer.get("unknown_items"):
            live.metrics.unknown_items.inc(count)
        return Response(to_json(answer), media_type="application/json")

    async def rerank(body: schema.RerankRequest) -> Response:
        """Choose one user's list from a ranker's candidates."""
        edition, keywords = live.edition, body.keywords()
        size = len(body.item_ids) * (body.n or edition.defaults.get("n", 10))
        if size > _INLINE_SLOTS_BY_CANDIDATES or body.recent or body.categories:
            return respond(await run_in_threadpool(edition.rerank, body.user_id, **keywords))
        return respond(edition.rerank(body.user_id, **keywords))

    app.router.add_api_route(
        "/rerank",
        rerank,
        methods=["POST"],
        response_model=schema.Reranked,
        responses=_REFUSALS,
        route_class_override=_RerankRoute,
    )

    @app.get("/recommend", response_model=schema.Recommended, responses=_REFUSALS)
    def recommend(query: Annotated[schema.RecommendQuery, Query()]) -> Response:
        """Choose one user's list from the whole catalogue."""
        return respond(live.edition.recommend(query.user_id, **query.keywords()))

    @app.get("/health")
    async def health() -> schema.Health:
        """Answers once the model is warm. Needs no token."""
        return schema.Health(status="ok", model=live.edition.version, stale=live.stale)

    @app.get("/metrics", response_class=Response, responses=_REFUSALS)
    async def metrics() -> Response:
        """In the text format of Prometheus."""
        return Response(generate_latest(live.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    if token is not None:
        spec = app.openapi()
        spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        spec["security"], spec["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return app


class _RerankRoute(APIRoute):
    """Caps the body, and parses and checks it in one pass, which FastAPI's own reader does not."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        async def handle(request: Request) -> Response:
            try:
                body = schema.RerankRequest.model_validate_json(await _read_body(request))
            except ValidationError as error:
                raise RequestValidationError(error.errors(include_input=False)) from None
            return await self.endpoint(body)

        return handle


async def _read_body(request: Request) -> bytes:
    chunks, size = [], 0
    _require_small(int(request.headers.get("content-length", 0)))
    try:
        async for chunk in request.stream():
            _require_small(size := size + len(chunk))
            chunks.append(chunk)
    except ClientDisconnect:
        raise HTTPException(400, "The body ended early.") from None
    return b"".join(chunks)


def _require_small(size: int) -> None:
    if size > schema.MAX_BODY_BYTES:
        detail = f"The body is beyond the limit of {schema.MAX_BODY_BYTES:,} bytes. Send less."
        raise HTTPException(413, detail)


async def _bad_input(_: Request, error: Exception) -> Response:
    if not isinstance(error, RequestValidationError):
        return refusal(422, str(error)[:2000])
    causes: dict[str, str] = {}
    for problem in error.errors()[:50]:
        # Of the ways that a field may be written, the last tried is the most general.
        field, *within = [x for x in problem["loc"] if x != "query"] or ["The body"]
        place = f"{field}"[:60] + "".join(f"[{x}]" for x in within if isinstance(x, int))
        causes[field] = f"{place}: {problem['msg']}."
    return refusal(422, " ".join(list(causes.values())[:5]))
