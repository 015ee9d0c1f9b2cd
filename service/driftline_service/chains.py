"""The chains that a server offers."""

import pkgutil
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from driftline import Chain, installed_chains
from driftline.errors import ChainError

Chains = Mapping[str, Chain[Any]]


def load_chains(references: Iterable[str]) -> Chains:
    """The installed chains, and those given as `module:name`. The working folder is searched last."""
    chains = dict(installed_chains())
    for reference in references:
        chain = import_chain(reference)
        if chains.setdefault(chain.name, chain) is not chain:
            raise ChainError(f"--chain {reference}: there is already a chain named {chain.name}; rename one")
    return chains


def import_chain(reference: str) -> Chain[Any]:
    if not re.fullmatch(r"[\w.]+:[\w.]+", reference):
        raise ChainError(f"--chain {reference}: give module:name, such as my_chain:CHAIN")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        chain = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise ChainError(f"--chain {reference}: {error}") from error
    if not isinstance(chain, Chain):
        raise ChainError(f"--chain {reference} is a {type(chain).__name__}, not a Chain")
    return chain
