"""The list of commands, and what happens around each of them."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from upliftrec import __version__
from upliftrec.cli.console import say, show_messages
from upliftrec.cli.tables import TablesCommand, with_tables
from upliftrec.errors import GuardError, InputError, MissingExtraError
from upliftrec.spelling import as_flags

# Each name is a module of this package with a function of the same name, in the order of --help.
# Those modules import the rest of the library inside their functions, so that --help is quick.
COMMANDS = (
    "demo",
    "fit",
    "recommend",
    "rerank",
    "predict",
    "effects",
    "evaluate",
    "report",
    "trial",
    "experiment",
    "serve",
    "tune",
    "simulate",
    "data",
    "reproduce",
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"upliftrec {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Learn how much of each category each user should see, and fill lists for the most clicks."""


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in names:
        command = getattr(import_module(f"upliftrec.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=TablesCommand)(with_tables(command))
    return app


def run(arguments: list[str] | None) -> None:
    """Run a command and exit: with 2 if the input is at fault, and 3 if a guard refuses."""
    if arguments is None:
        arguments = sys.argv[1:]
        gc.set_threshold(100_000)  # Collecting during imports takes a sixth of a short command.
        atexit.register(gc.freeze)  # And collecting at exit takes a fifth.
    chosen = tuple(name for name in arguments[:1] if name in COMMANDS)
    try:
        with show_messages(), as_flags():
            build_app(chosen or COMMANDS)(arguments, prog_name="upliftrec")
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except GuardError as error:
        say(str(error))
        sys.exit(3)
    except (InputError, MissingExtraError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        say("Error: out of memory. Use a machine with more, a sample of the users, or Spark.")
        sys.exit(2)
