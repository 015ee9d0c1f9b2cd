"""`driftline run`."""

import asyncio
from argparse import Namespace
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from driftline import Chain, Columns, Result, installed_chains
from driftline.engine.calibration import UNCALIBRATED
from driftline.engine.chain import chain_named
from driftline.engine.file_job import FileJob
from driftline.errors import DriftlineError
from driftline_service.chains import import_chain
from driftline_service.cli.engine_flags import with_engine_flags
from driftline_service.cli.many import StopError, work_through
from driftline_service.cli.outputs import Outputs
from driftline_service.cli.replay import replay_from
from driftline_service.cli.settings import settings_from
from driftline_service.config import WorkerConfig
from driftline_service.engines import engine_for
from driftline_service.logs import start_logging
from driftline_service.settings_files import read_calibration


def main(arguments: Namespace) -> None:
    start_logging("text")
    asyncio.run(_run(arguments))


async def _run(arguments: Namespace) -> None:
    if replay := replay_from(arguments):
        job, calibration = FileJob(_chain(arguments.chain, replay.chain), replay.settings), replay.calibration
    else:
        job = FileJob(_chain(arguments.chain, arguments.chain), settings_from(arguments))
        calibration = read_calibration(arguments.calibration) if arguments.calibration else UNCALIBRATED
    job.chain.accept_calibration(calibration, job.settings)
    outputs = Outputs(arguments, arguments.calibration)
    config = with_engine_flags(WorkerConfig(device=arguments.device), arguments)
    starting, engine = asyncio.Lock(), None

    async def run_frame(frame: Columns) -> Result:
        """The engine starts for the first frame that is good, since that may mean a minute of compiling."""
        nonlocal engine
        async with starting:
            if engine is None:
                job.chain.check_frame(frame, job.settings)
                try:
                    engine = await stack.enter_async_context(engine_for(config, [job.chain]))
                except DriftlineError as error:
                    raise StopError(str(error)) from None
        return await engine.run(frame, job.settings, job.chain.name, calibration=calibration)

    async def reconstruct(file: Path) -> Result:
        return await (run_frame(replay.frame) if replay else job.run(file, run_frame))

    async with AsyncExitStack() as stack:
        # One file is read or written while the engine's lanes compute.
        await work_through(outputs, reconstruct, at_once=config.lanes + 1, as_json=arguments.json)


def _chain(flag: str, name: str) -> Chain[Any]:
    """The flag's `module:name`, or else the installed chain of that name."""
    return import_chain(flag) if ":" in flag else chain_named(name, installed_chains())
