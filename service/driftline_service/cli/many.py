"""Working through the files of `run` and `submit`."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from driftline import Result, Timing
from driftline.engine.timing import summed
from driftline.errors import DriftlineError
from driftline.frames import convert
from driftline_service.cli import cause_of
from driftline_service.cli.outputs import Outputs
from driftline_service.cli.report import row_counts, timing_table


class StopError(DriftlineError):
    """A failure that every other file would meet too."""


async def work_through(
    outputs: Outputs, reconstruct: Callable[[Path], Awaitable[Result]], *, at_once: int, as_json: bool
) -> None:
    """A file that fails does not hold up the others. The failures are raised at the end."""
    report, waiting = _Report(len(outputs.paths), as_json), iter(outputs.paths)

    async def work() -> None:
        for file in waiting:
            try:
                result = await reconstruct(file)
                report.done(file, result, await asyncio.to_thread(outputs.write, file, result))
            except StopError:
                raise
            except (DriftlineError, OSError) as error:
                report.failed(file, error)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    report.finish()


class _Report:
    """Results go to stdout; progress and failures to stderr."""

    def __init__(self, total: int, as_json: bool) -> None:
        self._total, self._as_json = total, as_json
        self._timings: list[Timing] = []
        self._failures: dict[Path, str] = {}
        self._wrote = ""

    def done(self, file: Path, result: Result, written: list[Path]) -> None:
        self._timings.append(result.timing)
        self._wrote = f"{row_counts(result)} to {', '.join(map(str, written))}"
        about = {"outputs": list(map(str, written)), "rows": convert.row_counts(result)}
        self._tell(
            file,
            self._wrote,
            {"state": "done", **about, "timing": result.timing.model_dump(exclude={"steps": {"__all__": {"spans"}}})},
        )

    def failed(self, file: Path, error: Exception) -> None:
        self._failures[file] = cause = str(cause_of(error)).removeprefix(f"{file}: ")
        self._tell(file, f"failed: {cause}", {"state": "failed", "error": cause})

    def _tell(self, file: Path, outcome: str, record: dict[str, object]) -> None:
        if self._as_json:
            print(json.dumps({"file": str(file), **record}), flush=True)
        if self._total > 1:
            count = len(self._timings) + len(self._failures)
            print(f"[{count:>{len(str(self._total))}}/{self._total}] {file}: {outcome}", file=sys.stderr, flush=True)

    def finish(self) -> None:
        if self._timings and not self._as_json:
            wrote = self._wrote if self._total == 1 else f"the results of {len(self._timings)} of {self._total} files"
            print(f"{timing_table(summed(self._timings))}\n\nWrote {wrote}")
        if self._failures and self._total == 1:
            raise DriftlineError("{}: {}".format(*self._failures.popitem()))
        if self._failures:
            raise DriftlineError(f"{len(self._failures)} of {self._total} files failed: {_named(self._failures)}")


def _named(failures: dict[Path, str], most: int = 10) -> str:
    return ", ".join(map(str, sorted(failures)[:most])) + (", ..." if len(failures) > most else "")
