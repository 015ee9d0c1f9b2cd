"""Every error that Driftline raises on purpose."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from pydantic import ValidationError


class DriftlineError(Exception):
    """The root of the tree. Its message is one line that says what failed and what to change."""


class InputError(DriftlineError):
    """The job cannot run as it was given; sending it again unchanged will not help."""


class FrameError(InputError):
    """A frame is damaged, incomplete, or does not fit the detector."""

    def __init__(self, message: str, *, column: str | None = None, row: int | None = None) -> None:
        super().__init__(message)
        self.column = column
        self.row = row


class SettingsError(InputError):
    """A setting is missing, unknown or out of range. `field` is its dotted path."""

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field

    @classmethod
    def from_validation(cls, error: ValidationError) -> "SettingsError":
        """Name the first few faults that Pydantic found."""
        wording = {"missing": "is required and has no default", "extra_forbidden": "is not a known setting"}
        faults = [
            (".".join(map(str, fault["loc"])), wording.get(fault["type"], fault["msg"].removeprefix("Value error, ")))
            for fault in error.errors()[:5]
        ]
        message = "; ".join(f"{field or 'settings'}: {cause}" for field, cause in faults)
        return cls(message, field=faults[0][0] or None)


class DeviceError(DriftlineError):
    """The device that was asked for cannot be had."""


class DeviceMemoryError(DeviceError):
    """The job needs more memory than the device has left."""


class DeviceLostError(DeviceError):
    """The GPU faulted or hangs. No job can run on it until the process has ended."""


class KernelError(DriftlineError):
    """A kernel breaks the rules of the kernel language, was launched with the wrong arguments, or faulted."""


class Fault(NamedTuple):
    """What a kernel reported with `report_fault`."""

    step: str
    kernel: str
    code: IntEnum
    parameters: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.kernel} in step {self.step} reported {self.code.name} {self.parameters}"


class KernelFaultError(KernelError):
    """A launch reported `count` faults, of which the first few are kept."""

    def __init__(self, faults: Sequence[Fault], count: int) -> None:
        super().__init__(f"{faults[0]}" + (f", and {count - 1} more" if count > 1 else ""))
        self.faults = faults
        self.count = count


class ChainError(DriftlineError):
    """A chain's steps do not fit together."""
