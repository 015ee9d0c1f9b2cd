"""Run the HTTP service."""

import os
from pathlib import Path

from driftline_service.cli.arguments import Parser, add_choice, integer, names
from driftline_service.cli.cluster_flags import add_cluster_flags
from driftline_service.cli.engine_flags import add_all_engine_flags
from driftline_service.config import MIB, Limits, ServerConfig, WorkerConfig


def _add_list(parser: Parser, flag: str, variable: str, metavar: str, meaning: str) -> None:
    default, help = names(os.environ.get(variable, "")), f"{meaning}; may be repeated [{variable}]"
    parser.add_argument(flag, action="extend", type=names, default=default, metavar=metavar, help=help)


def add_flags(parser: Parser) -> None:
    parser.epilog = "--device takes a list too: cuda:0,cuda:1. DRIFTLINE_TOKEN sets the token that clients must send."
    parser.add_setting("--host", default="127.0.0.1", help="address to listen on; any but loopback needs a token")
    parser.add_setting("--port", type=integer(0, 65535), default=8000, help="0 takes a free one")
    add_all_engine_flags(parser)
    parser.add_setting("--data-dir", type=Path, metavar="DIR", help="where jobs are kept (default: in the user's data)")
    _add_list(parser, "--chain", "DRIFTLINE_CHAINS", "MODULE:NAME", "a chain to serve beside the installed ones")
    _add_list(parser, "--allow-host", "DRIFTLINE_ALLOW_HOSTS", "NAME", "a name for a server that has no token")
    _add_list(parser, "--preset", "DRIFTLINE_PRESETS", "NAME[:CHAIN]=FILE", "settings to serve as a model of /v2")
    parser.add_setting("--shared-memory", metavar="PREFIX", help="let clients of /v2 register keys that begin so")
    add_choice(parser, "--shared-memory-access", ("copy", "in-place"), "in-place trusts them to keep off it meanwhile")
    parser.add_setting("--tls-cert", type=Path, metavar="PEM", help="serve HTTPS with this certificate")
    parser.add_setting("--tls-key", type=Path, metavar="PEM", help="its private key, if that is a file of its own")
    add_choice(parser, "--log-format", ("text", "json"), "of the log on stderr")
    add_choice(parser, "--ended-frames", ("keep", "discard"), "what becomes of a frame when its job ends")
    for flag, default, meaning in (
        ("--max-frame-mib", Limits.frame_bytes // MIB, "largest frame, as sent and once inflated"),
        ("--max-memory-mib", None, "all frames in flight (default: a quarter of the machine's memory)"),
        ("--max-requests", Limits.requests, "requests that may hold a frame at once"),
        ("--max-queued-jobs", Limits.queued_jobs, "jobs that may wait"),
        ("--min-free-mib", Limits.free_disk_bytes // MIB, "room that new jobs must leave on the disk"),
        ("--retention", None, "seconds after its end at which a job is deleted (default: never)"),
        ("--step-timeout", WorkerConfig.step_seconds, "seconds for a step, for each 256 MiB of its frame"),
        ("--client-timeout", Limits.client_seconds, "seconds that a client may stall"),
        ("--drain-timeout", ServerConfig.drain_seconds, "seconds for requests and running jobs after SIGTERM"),
    ):
        parser.add_setting(flag, type=integer(1, 10**9), default=default, metavar="N", help=meaning)
    add_cluster_flags(parser)
