"""Start a service, post a simulated collision, print quality and timing, and draw it."""

from pathlib import Path

from driftline_service.cli.arguments import Parser, add_engine_flags
from driftline_service.cli.flags.simulate import add_collision_flags


def add_flags(parser: Parser) -> None:
    add_collision_flags(parser)
    parser.add_argument("--picture", type=Path, metavar="FILE", help="a .png, .pdf or .svg (default: a temporary .png)")
    add_engine_flags(parser)
