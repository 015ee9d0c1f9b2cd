"""The bearer token that a server asks of its clients."""

import ipaddress
import os
import re
import secrets
import sys
from pathlib import Path

from driftline.errors import DriftlineError
from driftline_service.files import atomic_file, locked


def token_for(address: str, data_dir: Path) -> str | None:
    """`DRIFTLINE_TOKEN`; or else none on loopback, and elsewhere one that is made once and kept in the data folder."""
    if token := os.environ.get("DRIFTLINE_TOKEN", "").strip():
        return _checked(token, "DRIFTLINE_TOKEN")
    if ipaddress.ip_address(address).is_loopback:
        return None
    path = data_dir / "token"
    data_dir.mkdir(0o700, parents=True, exist_ok=True)
    with locked(path.with_suffix(".lock")):  # Nodes that start together must agree.
        if not path.exists():
            with atomic_file(path) as file:
                os.fchmod(file.fileno(), 0o600)
                file.write((token := secrets.token_urlsafe(32)).encode())
            print(f"Clients need this token, which is kept in {path}:\n  DRIFTLINE_TOKEN={token}", file=sys.stderr)
    return _checked(path.read_text().strip(), str(path))


def _checked(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", token):
        raise DriftlineError(f"{source} must hold a token of ASCII letters, digits and punctuation, with no spaces")
    return token
