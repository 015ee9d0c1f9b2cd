"""Imports go one way, and the public names are the declared ones."""

import ast
import subprocess
import sys
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
LIBRARY = ROOT / "pipeline" / "driftline"

BENEATH = {
    "errors": set(),
    "frames": {"errors"},
    "kernels": {"errors", "frames"},
    "devices": {"errors", "frames", "kernels"},
    "engine": {"errors", "frames", "kernels", "devices"},
    "__init__": {"errors", "frames", "kernels", "devices", "engine"},
    "tpc": {"errors", "__init__"},
}
SERVING = {"driftline_service", "fastapi", "starlette", "uvicorn", "httpx"}


def imports_under(path):
    """(file, dotted name) for all that is imported, within functions too."""
    for file in sorted(path.rglob("*.py")) if path.is_dir() else [path.with_suffix(".py")]:
        package = ".".join(file.parent.relative_to(LIBRARY.parent).parts)
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((file, f"{module}.{alias.name}") for alias in node.names)


def layer_of(name):
    """`__init__` stands for the public API."""
    part = name.partition(".")[2].partition(".")[0]
    return "__init__" if not part or part in import_module("driftline").__all__ else part


def test_every_part_of_the_library_has_its_layer():
    assert {file.relative_to(LIBRARY).parts[0].removesuffix(".py") for file in LIBRARY.rglob("*.py")} == set(BENEATH)


@pytest.mark.parametrize("layer", BENEATH)
def test_a_layer_imports_only_those_beneath_it(layer):
    own = [(file, name) for file, name in imports_under(LIBRARY / layer) if name.partition(".")[0] == "driftline"]
    assert [(file, name) for file, name in own if layer_of(name) not in {layer, *BENEATH[layer]}] == []


def test_the_library_knows_nothing_of_the_service():
    assert [(file, name) for file, name in imports_under(LIBRARY) if name.partition(".")[0] in SERVING] == []


@pytest.mark.parametrize("package", ["driftline", "driftline.tpc.simulation"])
def test_all_lists_exactly_the_public_names(package):
    module = import_module(package)
    public = {name for name, value in vars(module).items() if name[0] != "_" and not isinstance(value, ModuleType)}
    assert all(hasattr(module, name) for name in module.__all__)
    assert sorted(set(module.__all__) - {"__version__"}) == sorted(public)
    assert len(set(module.__all__)) == len(module.__all__)


def test_flags_are_read_without_the_library():
    """Or else `--help` would take half a second, and a server's worker would start that much later."""
    probe = "import sys, driftline_service.cli.serve, driftline_service.cli as c; c.build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert {"driftline", "numpy", "pydantic"}.isdisjoint(loaded)
