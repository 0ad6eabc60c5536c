"""What stands between Uvicorn and its sockets.

It sends each response in one packet, since Uvicorn writes the head and the body apart, and a write
is a large part of what a request costs. It also declines offers to change protocol, and closes
connections on which no request arrives.

This rests on asyncio's interfaces alone: the event loop stands between any server and its sockets.
"""

import asyncio
import re
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any, cast

try:
    from uvloop import Loop
except ImportError:  # Uvicorn does not install it on Windows.
    from asyncio import SelectorEventLoop as Loop  # type: ignore[assignment]

PATIENCE = 10
"""Seconds for a request's headers to arrive, and then for its body."""
_UPGRADE = re.compile(rb"\n(?i:upgrade)")
_SEAM = len("\nupgrad")


class OneWriteLoop(Loop):
    """An event loop whose servers join the writes of each turn."""

    async def create_server(  # type: ignore[override]
        self, protocol_factory: Callable[[], asyncio.Protocol], *args: Any, **options: Any
    ) -> Any:
        def joining() -> Any:
            return _Joining(protocol_factory())

        return await super().create_server(joining, *args, **options)


class _Joining:
    """A protocol that is handed a `_Joined` transport, and never sees an Upgrade header."""

    def __init__(self, protocol: asyncio.Protocol) -> None:
        self._protocol, self._tail = protocol, b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._protocol, name)

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._joined = _Joined(transport)
        self._protocol.connection_made(cast(asyncio.Transport, self._joined))
        self._watch()

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        self._protocol.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        seen = self._tail + data
        # Uvicorn's parser drops the body of a request that offers an upgrade, so the header gets
        # another name. No line of JSON can start with that word.
        if _UPGRADE.search(seen):
            seen = _UPGRADE.sub(b"\nUpgrad_", seen)
            data = seen[len(self._tail) :]
        if seen.find(b"\r\n\r\n", max(len(self._tail) - 3, 0)) >= 0:
            self._joined.head_due = inf
        self._tail = seen[-_SEAM:]
        self._protocol.data_received(data)

    def _watch(self) -> None:
        if (left := self._joined.head_due - monotonic()) <= 0:
            self._joined.close()
        else:
            self._timer = asyncio.get_running_loop().call_later(min(left, PATIENCE), self._watch)


class _Joined:
    """A transport that holds writes until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._soon = transport, asyncio.get_running_loop().call_soon
        self._held: list[bytes] = []
        self.is_closing = transport.is_closing
        self.head_due = monotonic() + PATIENCE
        """When the next request's headers must have come. Never, while one is being answered."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held:
            self._soon(self._flush)
        self._held.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.write(b"".join(held))
            if not held[-1].startswith(b"HTTP/1.1 100"):
                self.head_due = monotonic() + PATIENCE
