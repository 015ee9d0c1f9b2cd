"""Work that the server does itself, beside reconstruction: on a thread, in turn, and within the memory budget."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from driftline_service.config import MIB
from driftline_service.problems import refusal
from driftline_service.service import Service
from driftline_service.tasks import uninterrupted
from driftline_service.workers.buffers import SharedBuffer


class Sideline:
    def __init__(self, service: Service, what: str, at_once: int) -> None:
        self._service, self._what = service, what
        self._turn = asyncio.Semaphore(at_once)

    @asynccontextmanager
    async def turn(self, memory_bytes: int) -> AsyncIterator[SharedBuffer]:
        """A request that waits counts as one in flight, which bounds the queue. It takes its memory when it starts."""
        if memory_bytes > (budget := self._service.limits.memory_bytes):
            needs = f"{self._what} needs about {memory_bytes // MIB} MiB, and the server's budget is {budget // MIB}"
            raise refusal(413, f"{needs}; start it with a higher --max-memory-mib")
        with self._service.admit(0) as buffer:
            async with self._turn:
                self._service.enlarge(buffer, memory_bytes)
                yield buffer


async def on_thread[T](work: Callable[[], T]) -> T:
    """A thread cannot be stopped, so a cancelled request keeps its turn and its memory until the work has ended."""
    return await uninterrupted(asyncio.to_thread(work))
