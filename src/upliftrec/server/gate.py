"""What every request passes through: the check on the caller, and the clock."""

from time import perf_counter

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from upliftrec.server.access import TOKEN_VARIABLE, bears, names_loopback
from upliftrec.server.metrics import Metrics
from upliftrec.server.refusals import refusal
from upliftrec.server.schema import RerankRequest
from upliftrec.spelling import as_keys

_KEYS = frozenset(RerankRequest.model_fields)


class Gate:
    """ASGI middleware. /health is open to all, because load balancers carry no token."""

    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._token = None if token is None else token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, status = perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            with as_keys(_KEYS):
                await (self._refuse(scope) or self._app)(scope, receive, note_status)
        finally:
            self._metrics.observe(scope["path"], status, perf_counter() - start)

    def _refuse(self, scope: Scope) -> Response | None:
        if scope["path"] == "/health":
            return None
        headers = dict(scope["headers"])
        if self._token is not None:
            if bears(headers.get(b"authorization", b""), self._token):
                return None
            detail = "Send the server's token, as Authorization: Bearer TOKEN."
            return refusal(401, detail, {"WWW-Authenticate": "Bearer"})
        if names_loopback(headers.get(b"host", b"localhost")):
            return None
        return refusal(
            403,
            "Without a token, this server answers only to localhost. To reach it by another "
            f"name, as through a proxy, start it with {TOKEN_VARIABLE} set.",
        )
