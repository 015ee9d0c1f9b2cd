"""Judge a result against a simulation's truth."""

from pathlib import Path

from driftline_service.cli.arguments import Parser


def add_flags(parser: Parser) -> None:
    parser.set_defaults(command="quality")  # The module that runs it.
    parser.add_argument("result", type=Path, metavar="RESULT", help="an .npz with tracks and hits")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    add_truth_flags(parser)


def add_truth_flags(parser: Parser) -> None:
    parser.add_argument("-t", "--truth", type=Path, required=True, help="the truth.npz of driftline simulate")
    parser.add_argument("--min-pt", type=float, metavar="GEV", help="of a findable particle (default: 0.15)")
    parser.add_argument("--min-hits", type=int, metavar="N", help="of a findable particle (default: 30)")
    parser.add_argument("--min-purity", type=float, metavar="SHARE", help="of a track that is no fake (default: 0.8)")
