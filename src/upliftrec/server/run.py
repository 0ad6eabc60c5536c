"""Start the server."""

import asyncio
import logging
import socket
from pathlib import Path
from typing import Any

import uvicorn

from upliftrec.errors import InputError
from upliftrec.server.access import read_token
from upliftrec.server.app import create_app
from upliftrec.server.live import LiveModel, logger
from upliftrec.server.wire import OneWriteLoop
from upliftrec.spelling import spelled

_GRACE_SECONDS = 10


def serve(
    model: Path,
    host: str = "127.0.0.1",
    port: int = 8000,
    token_file: Path | None = None,
    poll: float = 1.0,
    items: Path | None = None,
    **defaults: Any,
) -> None:
    """Serve until a signal says to stop. The port opens only when the model is warm."""
    token = read_token(token_file, host)
    # The library warns of each unknown user, which would fill the log with ids. Metrics count them.
    logger.setLevel(logging.INFO)
    logging.getLogger("upliftrec").setLevel(logging.ERROR)
    live = LiveModel(model.expanduser(), items and items.expanduser(), defaults)
    app = create_app(live, token)
    with live.watching(poll):
        run_app(app, host, port, f"model {live.loaded.version}")


def run_app(app: Any, host: str, port: int, name: str) -> None:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    with _listen(host, port, config.backlog) as listener:
        address, port = listener.getsockname()[:2]
        address = f"[{address}]" if ":" in address else address
        logger.info(f"Serving {name} at http://{address}:{port}")
        with asyncio.Runner(loop_factory=OneWriteLoop) as runner:
            runner.run(uvicorn.Server(config).serve([listener]))


def _listen(host: str, port: int, backlog: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address = "127.0.0.1" if host.lower() == "localhost" else host
    try:
        listener = socket.create_server((address, port), family=family, backlog=backlog)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            f"Change {spelled('host')} or {spelled('port')}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
