"""Answer a POST ahead of FastAPI, whose routing and parsing would cost more than the re-ranking."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from upliftrec.errors import InputError
from upliftrec.server.refusals import bad_input, refusal
from upliftrec.server.schema import MAX_BODY_BYTES
from upliftrec.server.wire import PATIENCE

MAX_PARTS = 10_000
"""A body's keys, lists and objects. All would be parsed before any other limit applied."""
_MANY_PARTS = re.compile(rb'(?:(?:[^":[{]++|"(?:[^"\\]++|\\.)*+")*+[:[{]){%d}' % (MAX_PARTS + 1))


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
        try:
            async with asyncio.timeout(PATIENCE):
                while more and max(declared, len(body)) <= MAX_BODY_BYTES:
                    message = await receive()
                    body += message.get("body", b"")
                    more = message.get("more_body", False)
        except TimeoutError:
            detail = f"The body did not arrive within {PATIENCE} seconds."
            return refusal(408, detail, {"Connection": "close"})
        if max(declared, len(body)) > MAX_BODY_BYTES:
            return refusal(413, f"The body is beyond the limit of {MAX_BODY_BYTES:,} bytes.")
        if len(body) > MAX_PARTS and _has_many_parts(body):
            detail = f"The body is beyond the limit of {MAX_PARTS:,} keys, lists and objects."
            return refusal(422, detail)
        try:
            return await self._endpoint(self._body.model_validate_json(body))
        except (InputError, ValidationError) as error:
            return bad_input(error)


def _has_many_parts(body: bytearray) -> bool:
    """Counting is quick, but also counts the marks within text."""
    return sum(map(body.count, b":[{")) > MAX_PARTS and _MANY_PARTS.match(body) is not None
