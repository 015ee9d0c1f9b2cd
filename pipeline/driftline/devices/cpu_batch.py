"""Short native calls, made one after another without coming back for the GIL.

A small frame is dozens of launches of a few microseconds. A thread that needed the GIL after each would wait for the
event loop's Python every time, and the two would take turns instead of running side by side.
"""

import ctypes
import struct
from functools import cache
from time import perf_counter_ns
from typing import Any

from driftline.devices.stream import Operation

CAPACITY = 1 << 16  # bytes
RECORD = struct.Struct("=5q16x")
"""A function, its three arguments, the bytes to the next record, and room for the time at which it returned."""
ENDED = struct.Struct("=40x2q")
THIRD_ARGUMENT = 24

_LIBC = ctypes.CDLL(None)
MEMSET, MEMMOVE, _CLOCK = (
    ctypes.cast(function, ctypes.c_void_p).value or 0 for function in (_LIBC.memset, _LIBC.memmove, _LIBC.clock_gettime)
)

# Clock 1 is CLOCK_MONOTONIC, which `time.perf_counter_ns` reads too. A function of 0 ends the records.
_CALL_EACH = """
define void @{entry}(ptr %first, ptr %clock) {{
start:
  br label %next
next:
  %record = phi ptr [%first, %start], [%following, %call]
  %words = load [5 x i64], ptr %record
  %address = extractvalue [5 x i64] %words, 0
  %is_end = icmp eq i64 %address, 0
  br i1 %is_end, label %end, label %call
call:
  %function = inttoptr i64 %address to ptr
  %a = extractvalue [5 x i64] %words, 1
  %b = extractvalue [5 x i64] %words, 2
  %c = extractvalue [5 x i64] %words, 3
  call void %function(i64 %a, i64 %b, i64 %c)
  %ended = getelementptr i64, ptr %record, i64 5
  %status = call i32 %clock(i32 1, ptr %ended)
  %size = extractvalue [5 x i64] %words, 4
  %following = getelementptr i8, ptr %record, i64 %size
  br label %next
end:
  ret void
}}
"""


@cache
def _caller() -> Any:
    from driftline.kernels.cpu_machine import ENTRY, NativeCode, assemble

    return NativeCode(assemble(_CALL_EACH.format(entry=ENTRY)))


class Batch:
    def __init__(self) -> None:
        self._call_each = _caller().entry
        self._memory = (ctypes.c_int64 * (CAPACITY // 8))()
        self._view, self._address = memoryview(self._memory).cast("B"), ctypes.addressof(self._memory)
        self._used = 0
        self._members: list[tuple[Operation, int]] = []

    def has_room(self, nbytes: int) -> bool:
        return self._used + 2 * RECORD.size + nbytes <= CAPACITY

    def places(self) -> tuple[int, int]:
        """The addresses of the next record's third argument, which a function may use as its own, and its data."""
        return self._address + self._used + THIRD_ARGUMENT, self._address + self._used + RECORD.size

    def add(self, operation: Operation, function: int, first: int, second: int, third: int, data: bytes = b"") -> None:
        at = self._used
        self._used = end = at + RECORD.size + len(data)
        RECORD.pack_into(self._view, at, function, first, second, third, end - at)
        self._view[at + RECORD.size : end] = data
        self._members.append((operation, at))

    def run(self) -> None:
        """Make the calls, and give each operation its times."""
        if not self._members:
            return
        RECORD.pack_into(self._view, self._used, 0, 0, 0, 0, 0)
        started = perf_counter_ns()
        self._call_each(self._address, _CLOCK)
        for operation, at in self._members:
            seconds, nanoseconds = ENDED.unpack_from(self._view, at)
            operation.started, started = started, seconds * 1_000_000_000 + nanoseconds
            operation.ended, operation.cpu_ns = started, started - operation.started
            operation.work, operation.arguments = None, ()
        self._members, self._used = [], 0
