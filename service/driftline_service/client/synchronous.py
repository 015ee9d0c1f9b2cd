"""The client for scripts and notebooks: the asynchronous one, on a loop in a thread of its own."""

import asyncio
import functools
import ssl
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from typing import Concatenate, Self

from driftline_service.client.asynchronous import PATIENCE_SECONDS, Client
from driftline_service.tasks import cancel_all


def _blocking[**P, T](
    method: Callable[Concatenate[Client, P], Awaitable[T]],
) -> Callable[Concatenate["SyncClient", P], T]:
    @functools.wraps(method)
    def call(self: "SyncClient", /, *arguments: P.args, **options: P.kwargs) -> T:
        return self._wait_for(lambda: method(self._client, *arguments, **options))

    return call


def _iterating[**P, T](
    method: Callable[Concatenate[Client, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["SyncClient", P], Generator[T, None, None]]:
    @functools.wraps(method)
    def call(self: "SyncClient", /, *arguments: P.args, **options: P.kwargs) -> Generator[T, None, None]:
        results = method(self._client, *arguments, **options)
        try:
            while True:
                yield self._wait_for(results.__anext__)
        except StopAsyncIteration:
            return
        except GeneratorExit:
            if self._thread.is_alive():
                self._wait_for(results.aclose)
            raise

    return call


async def _end_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    await asyncio.sleep(0)  # A task that has not begun cannot tidy up.
    await cancel_all(others)


class SyncClient:
    """`with SyncClient(url) as client: result = client.run(frame, settings)`. It has the calls of `Client`."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        patience: float = PATIENCE_SECONDS,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        self._client = Client(url, token=token, patience=patience, verify=verify)
        self.url = self._client.url
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def live() -> None:
            async with self._client:
                started.set_result((asyncio.get_running_loop(), closing := asyncio.Event()))
                await closing.wait()
                await _end_other_tasks()  # First, since the client cannot close a socket that is still connecting.

        self._thread = threading.Thread(target=asyncio.run, args=[live()], name="driftline-client", daemon=True)
        self._thread.start()
        self._loop, self._closing = started.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def _wait_for[T](self, start: Callable[[], Awaitable[T]]) -> T:
        async def call() -> T:
            return await start()

        if not self._thread.is_alive():
            raise RuntimeError("the client is closed")
        future = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.

    ready = _blocking(Client.ready)
    run = _blocking(Client.run)
    submit = _blocking(Client.submit)
    job = _blocking(Client.job)
    wait = _blocking(Client.wait)
    result = _blocking(Client.result)
    timing = _blocking(Client.timing)
    cancel = _blocking(Client.cancel)
    delete = _blocking(Client.delete)
    put_calibration = _blocking(Client.put_calibration)
    map = _iterating(Client.map)
    try_map = _iterating(Client.try_map)
