"""Draw the event display, spectra, the timeline or the quality report into a file."""

from pathlib import Path

from driftline_service.cli.arguments import Parser
from driftline_service.cli.flags.report import add_truth_flags


def add_flags(parser: Parser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")

    def add_kind(name: str, about: str, metavar: str = "RESULT", given: str = "an .npz with tracks") -> Parser:
        kind: Parser = kinds.add_parser(name, help=about, description=about)
        kind.add_argument("file", type=Path, metavar=metavar, help=given)
        kind.add_argument("-o", "--output", type=Path, required=True, metavar="PICTURE", help="a .png, .pdf or .svg")
        return kind

    event = add_kind("event", "Tracks and clusters in 3D, xy and rz.")
    event.add_argument("-f", "--frame", type=Path, help="the file that was reconstructed, for its clusters or points")
    event.add_argument("--calibration", type=Path, metavar="FILE", help="the one that the job had")
    event.add_argument("--colour", choices=["pt", "dedx"], default="pt", help="(default: pt)")
    event.add_argument("--event", type=int, metavar="N", help="of a frame of many (default: the first)")
    event.add_argument("--start", type=float, metavar="BIN", help="the earliest t0 (default: the largest collision)")
    event.add_argument("--stop", type=float, metavar="BIN", help="the end of that window")
    event.add_argument("--min-pt", type=float, metavar="GEV", help="leaves out softer tracks")
    event.add_argument("--max-tracks", type=int, metavar="N", help="(default: 1500)")
    event.add_argument("--max-clusters", type=int, metavar="N", help="(default: 40000)")
    add_kind("spectra", "Histograms of pT, eta, phi and hits, and dE/dx against momentum.")
    timings = "from /v1/trace or /v1/jobs/ID/trace, or what run or submit prints with --json"
    add_kind("timeline", "Steps, kernels and copies on their streams.", "TRACE", timings)
    add_truth_flags(add_kind("quality", "Efficiency, fakes, clones, resolutions and pulls against truth."))
