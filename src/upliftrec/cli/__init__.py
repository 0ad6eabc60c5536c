"""The `upliftrec` command: thin shells over the Python calls."""

import sys

__all__ = ["main"]
_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. Everything is imported here, where Ctrl-C leaves no traceback."""
    pressed = []

    def interrupt(*_: object) -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    try:
        import signal

        if arguments is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
        from upliftrec.cli.app import run

        run(arguments)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except Exception:
        if pressed:  # A library that is interrupted as it loads may raise something else.
            sys.exit(_INTERRUPTED)
        raise
