"""An engine as the command line's flags describe it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from driftline import Chain, Debug, Engine
from driftline_service.config import WorkerConfig
from driftline_service.progress import show_compiling


def engine_for(config: WorkerConfig, chains: Iterable[Chain[Any]] | None = None) -> Engine:
    debug = Debug(
        **{switch.replace("-", "_"): True for switch in config.debug},
        dump_to=Path(config.dump_dir) if config.dump_dir else None,
        dump_steps=config.dump_steps,
    )
    return Engine(
        config.device,
        threads=config.threads,
        lanes=config.lanes,
        gpu_steps=config.gpu_steps,
        time_kernels=config.time_kernels,
        stuck_seconds=config.gpu_seconds,
        debug=None if debug == Debug() else debug,
        chains=chains,
        progress=show_compiling,
    )
