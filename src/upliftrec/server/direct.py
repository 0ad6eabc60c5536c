"""Answer a POST ahead of FastAPI, whose routing and parsing would cost more than the re-ranking."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from upliftrec.errors import InputError
from upliftrec.server.refusals import bad_input, refusal
from upliftrec.server.schema import MAX_BODY_BYTES


class Direct:
    """ASGI middleware. It caps the body, and parses and checks it in one pass."""

    def __init__(
        self,
        app: ASGIApp,
        path: str,
        body: type[BaseModel],
        endpoint: Callable[[Any], Awaitable[Response]],
    ) -> None:
        self._app, self._path, self._body, self._endpoint = app, path, body, endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope.get("path") == self._path and scope.get("method") == "POST"
        respond = await self._answer(scope, receive) if is_ours else self._app
        await respond(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Response:
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        body, more = bytearray(), True
        while more and max(declared, len(body)) <= MAX_BODY_BYTES:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        if max(declared, len(body)) > MAX_BODY_BYTES:
            return refusal(413, f"The body is beyond the limit of {MAX_BODY_BYTES:,} bytes.")
        try:
            return await self._endpoint(self._body.model_validate_json(body))
        except (InputError, ValidationError) as error:
            return bad_input(error)
