"""The flags with which a server joins a cluster."""

import argparse
import os
import re
import socket
from pathlib import Path

from driftline_service.cli.arguments import Parser, integer, names
from driftline_service.config import ClusterConfig


def _cluster_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not up to 64 letters, digits, _ and -")
    return text


def add_cluster_flags(parser: Parser) -> None:
    add, lease = parser.add_setting, ClusterConfig.lease_seconds
    add("--nats", type=names, metavar="URL,...", help="join the cluster on these NATS servers; it shares --data-dir")
    add("--cluster", type=_cluster_name, default=ClusterConfig.name, metavar="NAME", help="its name on those servers")
    add("--node", metavar="NAME", help="this server's name in it (default: its host name and port)")
    add("--lease", type=integer(5, 3600), default=lease, metavar="N", help="seconds until a silent node loses its jobs")
    add("--nats-user", metavar="NAME", help="with DRIFTLINE_NATS_PASSWORD; or set DRIFTLINE_NATS_TOKEN instead")
    add("--nats-ca", type=Path, metavar="PEM", help="insist on TLS, with NATS servers that this authority vouches for")
    add("--nats-cert", type=Path, metavar="PEM", help="a certificate to show to NATS")
    add("--nats-key", type=Path, metavar="PEM", help="its private key, if that is a file of its own")


def cluster_config(arguments: argparse.Namespace, port: int) -> ClusterConfig | None:
    """Secrets have no flags, since every user of a machine can read command lines."""
    if not arguments.nats:
        return None
    if not arguments.data_dir:
        raise SystemExit("driftline: --nats needs --data-dir, a folder that all nodes share")
    return ClusterConfig(
        servers=arguments.nats,
        node=arguments.node or f"{socket.gethostname()}:{port}",
        name=arguments.cluster,
        lease_seconds=arguments.lease,
        user=arguments.nats_user,
        password=os.environ.get("DRIFTLINE_NATS_PASSWORD") or None,
        token=os.environ.get("DRIFTLINE_NATS_TOKEN") or None,
        authority=arguments.nats_ca,
        certificate=arguments.nats_cert,
        private_key=arguments.nats_key,
    )
