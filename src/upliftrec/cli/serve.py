"""`upliftrec serve`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from upliftrec.cli.options import ModelFile, Threads
from upliftrec.cli.serving import serving_keywords, serving_options


@serving_options(server=True)
def serve(
    model: ModelFile,
    serving: dict[str, Any],
    host: Annotated[
        str, Option("--host", metavar="HOST", help="Any address but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", metavar="PORT", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    token_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Holds the token to require, in place of $UPLIFTREC_TOKEN."),
    ] = None,
    poll: Annotated[
        float,
        Option(
            metavar="SECONDS", min=0.01, max=86_400, help="How often to look at MODEL and --items."
        ),
    ] = 1.0,
    threads: Threads = None,
) -> None:
    """Serve lists over HTTP, and swap in new models as they are written.

    The options for making lists are defaults, which a request may override.
    """
    keywords = serving_keywords(serving, None)

    from upliftrec.server.run import serve

    serve(model, host, port, token_file, poll, **keywords)
