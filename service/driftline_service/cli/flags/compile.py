"""Build every kernel ahead of time."""

from driftline_service.cli.arguments import Parser


def add_flags(parser: Parser) -> None:
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda needs no GPU (default: cpu)")
    parser.add_argument("--arch", default="sm_90", help="for cuda (default: sm_90)")
