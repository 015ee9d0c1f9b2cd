"""The command line, put together from the modules in `flags`."""

import argparse
import importlib
import pkgutil

from driftline_service.cli import flags
from driftline_service.cli.arguments import Parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("driftline", version("driftline"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="driftline", description="TPC track reconstruction, as a service or from files.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(flags.__path__):
        module = importlib.import_module(f"{flags.__name__}.{found.name}")
        module.add_flags(commands.add_parser(found.name, help=module.__doc__, description=module.__doc__))
    return parser
