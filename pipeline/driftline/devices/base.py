"""What the engine needs of a device."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import NDArray

from driftline.devices.arena import Arena
from driftline.devices.pool import Pool
from driftline.devices.stream import Stream
from driftline.errors import DeviceLostError
from driftline.kernels.kernel import Kernel
from driftline.kernels.targets import Progress


class Device(Protocol):
    name: str
    pool: Pool
    """The host's threads."""
    width: int
    """How many items run at once."""

    @property
    def lost(self) -> DeviceLostError | None: ...

    @property
    def host(self) -> "Device":
        """The CPU beside it; for the CPU, itself."""

    def load(self, kernels: Iterable[Kernel[...]], progress: Progress | None) -> None:
        """Make kernels ready to launch. This may compile, and so block for a long time."""

    def new_stream(self, *, timed: bool = True) -> Stream:
        """Unless it is `timed`, only its marks need have times."""

    def new_arena(self) -> Arena: ...

    def pinned(self, array: NDArray[Any]) -> AbstractContextManager[None]:
        """A scope in which copies go straight to and from the array."""

    def describe(self) -> dict[str, Any]:
        """What is particular to this kind of device."""

    def close(self) -> None: ...
