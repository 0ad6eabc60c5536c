"""`upliftrec serve`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from upliftrec.cli.options import ModelFile, Threads, option_group
from upliftrec.cli.serving import SERVING_OPTIONS, serving_keywords

# Recent impressions come with each request, and a policy need not be safe between threads.
_LEFT_OUT = ("recent", "policy", "config", "set")


@option_group("serving", {key: x for key, x in SERVING_OPTIONS.items() if key not in _LEFT_OUT})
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
    del keywords["policy"], keywords["policy_settings"]

    from upliftrec.server.run import serve

    serve(model, host, port, token_file, poll, **keywords)
