"""Control over what a cancellation may cut short."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from typing import Any


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Return once every task has ended, in whatever way."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def uninterrupted[T](work: Awaitable[T]) -> T:
    """A cancellation is raised only once the work has ended."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


@asynccontextmanager
async def interruptible(triggers: set[Callable[[], None]], seconds: float | None = None) -> AsyncIterator[None]:
    """End the block with `TimeoutError` after that long, or when somebody calls what it puts into `triggers`."""

    def interrupt() -> None:
        if not limit.expired():
            limit.reschedule(0)

    async with asyncio.timeout(seconds) as limit:
        triggers.add(interrupt)
        try:
            yield
        finally:
            triggers.remove(interrupt)
