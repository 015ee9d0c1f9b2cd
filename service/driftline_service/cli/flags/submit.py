"""Reconstruct files as jobs on a server, and fetch the results."""

from driftline_service.cli.arguments import Parser, integer
from driftline_service.cli.flags.run import add_file_flags


def add_flags(parser: Parser) -> None:
    parser.epilog = "DRIFTLINE_TOKEN holds the server's token."
    add_file_flags(parser)
    parser.add_argument("--calibration", metavar="NAME", help="one that the server holds, or an .npz to send")
    parser.add_setting("--url", default="http://127.0.0.1:8000", help="the server")
    parser.add_argument("--priority", type=int, choices=range(-2, 3), default=0, help="(default: 0)")
    parser.add_argument("--in-flight", type=integer(1, 64), default=8, metavar="N", help="jobs at once (default: 8)")
    patience = "for which to try again while the server is full or restarting (default: 600)"
    parser.add_argument("--patience", type=integer(0, 10**7), default=600, metavar="SECONDS", help=patience)
