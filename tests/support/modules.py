"""Import a file as a user's own top-level module."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType


def import_file(path: Path) -> ModuleType:
    """Run the file anew, from its source, as the module that its stem names.

    A chain loads every kernel of its top-level package, so one under `tests` would load all of the suite's.
    """
    module = sys.modules[path.stem] = module_from_spec(spec_from_file_location(path.stem, path))
    exec(compile(path.read_text("utf-8"), path, "exec"), vars(module))
    return module
