"""The flags of `serve` and `run` that tune and debug the engine."""

import argparse
from dataclasses import replace

from driftline_service.cli.arguments import Parser, add_choice, add_engine_flags, integer, names
from driftline_service.config import DEBUG_SWITCHES, WorkerConfig


def _switches(text: str) -> list[str]:
    for name in names(text):
        if name not in DEBUG_SWITCHES:
            raise argparse.ArgumentTypeError(f"{name!r} is not {', '.join(DEBUG_SWITCHES)}")
    return names(text)


def _steps(text: str) -> list[str] | None:
    return None if text == "all" else names(text)


def add_all_engine_flags(parser: Parser) -> None:
    add_engine_flags(parser)
    add, usual = parser.add_setting, WorkerConfig()
    add("--lanes", type=integer(1, 64), default=usual.lanes, metavar="N", help="frames in the engine at once")
    add("--gpu-steps", type=_steps, default="all", metavar="STEP,...", help="the steps that a GPU runs")
    add(
        "--gpu-timeout",
        type=integer(1, 10**9),
        default=usual.gpu_seconds,
        metavar="N",
        help="seconds until it is stuck",
    )
    add_choice(parser, "--timing", ("kernels", "steps"), "how finely jobs are timed")
    add("--debug", type=_switches, metavar="SWITCH,...", help=f"any of {', '.join(DEBUG_SWITCHES)}")
    add("--dump-dir", metavar="DIR", help="keep each job's replay bundle and its steps' tables here")
    add("--dump-steps", type=_steps, default="all", metavar="STEP,...", help="the steps to dump")


def with_engine_flags(config: WorkerConfig, arguments: argparse.Namespace) -> WorkerConfig:
    """All but the device, of which `serve` takes several."""
    return replace(
        config,
        threads=arguments.threads,
        lanes=arguments.lanes,
        gpu_steps=arguments.gpu_steps,
        gpu_seconds=arguments.gpu_timeout,
        time_kernels=arguments.timing == "kernels",
        debug=arguments.debug or (),
        dump_dir=arguments.dump_dir,
        dump_steps=arguments.dump_steps,
    )
