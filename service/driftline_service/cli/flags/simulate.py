"""Write a simulated frame with its truth and settings."""

from pathlib import Path

from driftline_service.cli.arguments import Parser


def add_collision_flags(parser: Parser) -> None:
    parser.add_argument("--collision", choices=["pp", "pbpb"], default="pbpb", help="(default: pbpb)")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="(default: 1)")
    parser.add_argument("--multiplicity", type=float, metavar="N", help="dN/deta (default: the collision's own)")


def add_flags(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="gets frame.npz, truth.npz and settings.json")
    add_collision_flags(parser)
    parser.add_argument("--bz", type=float, default=0.5, help="the field in tesla, signed (default: 0.5)")
    parser.add_argument("--geometry", default="alice-run3", help="a preset or a .json file (default: alice-run3)")
    tables = ["digits", "clusters", "points"]
    parser.add_argument("--table", choices=tables, default="clusters", help="(default: clusters)")

    many = parser.add_argument_group("several collisions in one frame")
    many.add_argument("--time-bins", type=int, metavar="N", help="makes the frame continuous, and this long")
    many.add_argument("--collisions", type=int, metavar="N", help="how many a continuous frame holds (default: 1)")
    many.add_argument("--events", type=int, metavar="N", help="triggered events, told apart by an event column")

    flaws = parser.add_argument_group("imperfections", "Each is 0 by default. calibration.npz describes them.")
    for flag, unit, meaning in (
        ("--gain-spread", "SHARE", "relative RMS of the pads' gains, such as 0.1"),
        ("--dead-pads", "SHARE", "of the pads that give no signal"),
        ("--drift-velocity-error", "SHARE", "by which electrons are faster than the geometry says"),
        ("--time-offset", "BINS", "added to every time"),
        ("--distortion", "CM", "radial shift by space charge at the first row after a full drift"),
        ("--field-variation", "SHARE", "range of Bz over the TPC, such as 0.03"),
    ):
        flaws.add_argument(flag, type=float, default=0.0, metavar=unit, help=meaning)
