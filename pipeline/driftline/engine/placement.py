"""Which steps run on the host beside a GPU, and the copies that this implies."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from driftline.devices.stream import host_view
from driftline.engine.chain import Chain
from driftline.engine.run import Run
from driftline.engine.step import Step
from driftline.errors import DeviceError
from driftline.kernels.array import Array


def host_steps(chains: Iterable[Chain[Any]], gpu_steps: Collection[str] | None) -> frozenset[Step]:
    """Those that stay on the CPU where there is a GPU. `gpu_steps` are names; None stands for all that can go."""
    steps = [step for chain in chains for step in chain.steps]
    allowed = dict.fromkeys(step.name for step in steps if not step.cpu_only)
    for name in gpu_steps or ():
        if name not in allowed:
            raise DeviceError(f"{name[:40]!r} is no step that a GPU can run; choose from {', '.join(allowed)}")
    return frozenset(step for step in steps if step.cpu_only or (gpu_steps is not None and step.name not in gpu_steps))


def holds(run: Run, array: Array[Any]) -> bool:
    return array.lease in run.arena or array.lease in run.borrowed


async def move(wanted: Iterable[Array[Any]], live: Iterable[Array[Any]], source: Run, target: Run) -> None:
    """Bring to `target` those of the wanted arrays that lie at `source`, whose stream must be idle.

    A step may write to a table that it is given, so an array is moved and never kept on both sides. All live views of
    its memory are pointed at the new place.
    """
    groups: dict[int, set[Array[Any]]] = {array.lease: set() for array in wanted if holds(source, array)}
    if not groups:
        return
    if source.on_gpu:  # the GPU's stream is about to write to host memory that queued kernels may yet use
        await target.wait()
    for array in live:
        if array.lease in groups:
            groups[array.lease].add(array)
    for lease, views in groups.items():
        start, moved = _copy(lease, views, source, target)
        for view in views:
            view.address, view.lease = view.address + moved.address - start, moved.lease
    await (source if source.on_gpu else target).wait()
    for lease in groups:
        source.arena.release(lease)


def _copy(lease: int, views: Collection[Array[Any]], source: Run, target: Run) -> tuple[int, Array[Any]]:
    """The address from which the views' memory was copied, and the copy."""
    if lease in source.borrowed:
        start, values, lasting = source.borrowed[lease]
        return start, target.borrow(values, values.dtype.type, lasting=lasting)
    start, end = min(view.address for view in views), max(view.address + view.nbytes for view in views)
    dtype = np.dtype(next(iter(views)).dtype)
    whole = Array(start, (end - start) // dtype.itemsize, dtype)
    if target.on_gpu:
        return start, target.copy_in(host_view(whole), dtype.type)
    moved = target.arena.take(whole.length, dtype)
    source.copy_out(host_view(moved), whole)
    return start, moved
