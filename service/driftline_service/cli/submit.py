"""`driftline submit`."""

import asyncio
from argparse import Namespace
from pathlib import Path

from driftline import Result
from driftline_service.cli.many import StopError, work_through
from driftline_service.cli.outputs import Outputs
from driftline_service.cli.settings import settings_from
from driftline_service.client.asynchronous import Client
from driftline_service.client.forms import JobOptions
from driftline_service.client.session import UnreachableError
from driftline_service.problems import ServiceError
from driftline_service.settings_files import read_calibration


def main(arguments: Namespace) -> None:
    asyncio.run(_submit(arguments))


async def _submit(arguments: Namespace) -> None:
    settings, calibration = settings_from(arguments), arguments.calibration
    to_send = Path(calibration) if calibration and calibration.lower().endswith(".npz") else None
    outputs = Outputs(arguments, to_send)

    async def reconstruct(file: Path) -> Result:
        label = file.name.encode(errors="replace").decode()[-200:]
        options = JobOptions(chain=arguments.chain, calibration=calibration, priority=arguments.priority, label=label)
        try:
            return await client.result(await client.submit(file, settings, **options))
        except UnreachableError as error:
            raise StopError(str(error)) from None
        except ServiceError as error:
            if error.problem.status in (401, 403):
                cure = ", or set DRIFTLINE_TOKEN" if error.problem.status == 401 else ""
                raise StopError(f"{error}{cure}") from None
            raise

    async with Client(arguments.url, patience=arguments.patience) as client:
        if to_send:
            # Named by its content, so that it takes the place of nobody else's.
            arrays = read_calibration(to_send)
            calibration = await client.put_calibration(f"file-{arrays.version}", arrays)
        await work_through(outputs, reconstruct, at_once=arguments.in_flight, as_json=arguments.json)
