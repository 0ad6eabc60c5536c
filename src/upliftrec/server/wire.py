"""Send each response in one packet. Uvicorn writes its head and its body apart, and a write to a
socket is a large part of what a request costs.

This rests on asyncio's interfaces alone: the event loop stands between any server and its sockets.
"""

import asyncio
from collections.abc import Callable
from typing import Any

try:
    from uvloop import Loop
except ImportError:  # Uvicorn does not install it on Windows.
    from asyncio import SelectorEventLoop as Loop  # type: ignore[assignment]


class OneWriteLoop(Loop):
    """An event loop whose servers join the writes of each turn."""

    async def create_server(  # type: ignore[override]
        self, protocol_factory: Callable[[], asyncio.Protocol], *args: Any, **options: Any
    ) -> Any:
        def joining() -> Any:
            return _Joining(protocol_factory())

        return await super().create_server(joining, *args, **options)


class _Joining:
    """A protocol that is handed a `_Joined` transport, and is otherwise unchanged."""

    def __init__(self, protocol: asyncio.Protocol) -> None:
        self._protocol = protocol

    def __getattr__(self, name: str) -> Any:
        return getattr(self._protocol, name)

    def connection_made(self, transport: asyncio.Transport) -> None:
        joined: Any = _Joined(transport)
        self._protocol.connection_made(joined)


class _Joined:
    """A transport that holds writes until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._soon = transport, asyncio.get_running_loop().call_soon
        self._held: list[bytes] = []
        self.is_closing = transport.is_closing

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
