"""Running the service under uvicorn, from start to stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import cast

import uvicorn
import uvloop

from driftline_service.api.app import create_app
from driftline_service.api.protocol import LeanHttpProtocol
from driftline_service.config import ServerConfig
from driftline_service.jobs.sqlite import open_sqlite_store
from driftline_service.jobs.store import JobStore
from driftline_service.service import Service
from driftline_service.workers.process import WorkerProcess


class _HttpServer(uvicorn.Server):
    def __init__(self, service: Service, config: ServerConfig) -> None:
        protocol = partial(LeanHttpProtocol, patience_seconds=config.limits.client_seconds)
        settings = uvicorn.Config(
            create_app(service, config.kserve),
            http=cast(type[asyncio.Protocol], protocol),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=config.drain_seconds,
            ssl_certfile=config.access.certificate,
            ssl_keyfile=config.access.private_key,
        )
        super().__init__(settings)
        self._service, self._drain_seconds = service, config.drain_seconds
        self.feeding = asyncio.create_task(service.dispatcher.feed())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Requests and running jobs finish side by side, unless a second Ctrl-C comes."""
        self.feeding.cancel()
        self._service.jobs.news.close()
        draining = asyncio.create_task(self._service.dispatcher.drain(self._drain_seconds))
        await super().shutdown(sockets)
        while not draining.done() and not self.force_exit:
            await asyncio.wait([draining], timeout=0.1)


def serve(config: ServerConfig, listener: socket.socket, processes: Sequence[WorkerProcess]) -> None:
    """Serve until SIGTERM or SIGINT, and then drain."""
    uvloop.run(_serve(config, listener, processes))


def _open_store(config: ServerConfig) -> AbstractAsyncContextManager[JobStore]:
    if config.cluster is None:
        return open_sqlite_store(config.data_dir)
    from driftline_service.jetstream.store import open_jetstream_store  # A lone server need not wait for nats-py.

    return open_jetstream_store(config.data_dir, config.cluster)


async def _serve(config: ServerConfig, listener: socket.socket, processes: Sequence[WorkerProcess]) -> None:
    async with _open_store(config) as store:
        service = Service(config, store, processes)
        http = _HttpServer(service, config)
        # uvicorn raises a signal again once it has stopped, which by default would end the process before its clean-up.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, http.handle_exit)
        gc.freeze()

        def stop(_: object) -> None:
            http.should_exit = True

        duties = [http.feeding, *map(asyncio.create_task, (service.housekeeping.run(), store.attend(service.devices)))]
        duties += [asyncio.create_task(worker.supervise()) for worker in service.workers.all]
        for duty in duties:
            duty.add_done_callback(stop)
        try:
            await http.serve([listener])
        finally:
            http.feeding.cancel()
            await service.dispatcher.drain(0)  # First, or jobs would take their worker's end for a crash.
            for duty in duties:
                duty.cancel()
            await asyncio.wait(duties)
        for failure in [duty.exception() for duty in duties if not duty.cancelled()]:
            if failure:
                raise failure
