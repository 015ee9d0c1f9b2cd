"""The `driftline` command. Each subcommand is a module, imported only when it is the one asked for."""

import importlib
import signal
import sys
from collections.abc import Sequence

from driftline_service.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no child or unfinished file is left behind.
    try:
        importlib.import_module(f"{__name__}.{arguments.command}").main(arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if (cause := cause_of(error)) is None:
            raise
        print("driftline:", *cause.splitlines(), file=sys.stderr)
        return 1
    return 0


def cause_of(error: Exception) -> str | None:
    """What to tell the user, or None for a bug, which deserves its traceback."""
    from driftline.errors import DriftlineError  # Not at the top, where it would delay the worker's start.

    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return str(error) if isinstance(error, DriftlineError) else None
