"""Keeping several frames under way."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator
from os import PathLike
from typing import Any

from driftline_service.client.forms import Frame, open_frame
from driftline_service.tasks import cancel_all


async def in_order[T](
    run: Callable[[Frame], Coroutine[Any, Any, T]], frames: Iterable[Frame], in_flight: int
) -> AsyncGenerator[T, None]:
    """Frames are taken only as results are, so memory does not grow with their number."""
    if in_flight < 1:
        raise ValueError(f"in_flight must be at least 1, not {in_flight}")
    waiting, running = _packed(frames), deque[asyncio.Task[T]]()

    async def fill() -> None:
        while len(running) < in_flight and (frame := next(waiting, None)) is not None:
            running.append(asyncio.create_task(run(frame)))
            await asyncio.sleep(0)

    try:
        await fill()
        while running:
            result = await running.popleft()
            await fill()
            yield result
    finally:
        await cancel_all(running)


def _packed(frames: Iterable[Frame]) -> Iterator[Frame]:
    """A generator may fill the same arrays again for its next frame."""
    for frame in frames:
        yield frame if isinstance(frame, str | PathLike | bytes) else open_frame(frame).read()
