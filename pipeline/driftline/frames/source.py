"""What the readers of all formats have in common."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from driftline.errors import DriftlineError, FrameError

BATCH_ROWS = 1 << 22
# Measured values pack to no less than a fifth or so, and a wide file's constant columns to little more than nothing.
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 32 << 20


class Jagged(NamedTuple):
    """A list for each entry."""

    counts: NDArray[Any]
    values: NDArray[Any]


Chunk = dict[str, NDArray[Any] | Jagged]


class Source(Protocol):
    """A file's columns, under the file's own names."""

    names: Sequence[str]

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Runs of whole entries, at least one, of about `BATCH_ROWS` rows where the format can be read in parts."""


class Allowance:
    """The bytes to which a file may expand."""

    def __init__(self, file_bytes: int, max_inflated_bytes: int | None) -> None:
        self._file_bytes = file_bytes
        self.limit = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * file_bytes)
        if max_inflated_bytes is not None:
            self.limit = min(self.limit, max_inflated_bytes)

    def require(self, nbytes: int) -> None:
        if nbytes > self.limit:
            raise FrameError(
                f"the file's {self._file_bytes:,} bytes would inflate to {nbytes:,} or more, over the limit of "
                f"{self.limit:,}; split it, or write it with less compression"
            )


def entries_per_chunk(entries: int, rows: int) -> int:
    return max(1, BATCH_ROWS * entries // max(rows, 1))


@contextmanager
def blaming_file(kind: str) -> Iterator[None]:
    """The formats' libraries answer a damaged file with nearly any exception."""
    try:
        yield
    except DriftlineError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise FrameError(f"the {kind} file is damaged or cut short ({cause!r}); write or send it again") from error


def not_numbers(name: str, kind: object) -> FrameError:
    return FrameError(f"the column {name[:60]!r} holds {str(kind)[:60]}; give numbers, or a list of them an event")


def listing(names: Iterable[str], most: int = 20) -> str:
    shown = [repr(name[:60]) for name in names if name]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "") or "none"
