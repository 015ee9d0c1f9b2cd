"""What `service_rate` serves: a trivial chain, and the same sum behind a bare FastAPI endpoint."""

from typing import Annotated, NamedTuple

import numpy as np
from fastapi import FastAPI, Request

from driftline import F32, About, Chain, Run, Settings, kernel, step

BLOCK = 1 << 16
WIDTH = 16


class Values(NamedTuple):
    x: Annotated[F32, About("any number")]


class Sums(NamedTuple):
    x: Annotated[F32, About("a partial sum; all of them add up to the sum of the values")]


@kernel
def add_block(block: int, values: F32, sums: F32) -> None:
    start, stop = block * BLOCK, min((block + 1) * BLOCK, len(values))
    for row in range((stop - start) // WIDTH):
        for column in range(WIDTH):
            sums[block * WIDTH + column] += values[start + row * WIDTH + column]
    for rest in range(stop - (stop - start) % WIDTH, stop):
        sums[block * WIDTH] += values[rest]


@step
async def add(run: Run, values: Values) -> Sums:
    blocks = -(-len(values.x) // BLOCK)
    sums = run.zeros(blocks * WIDTH, np.float32)
    run.launch(add_block, blocks, values.x, sums)
    return Sums(sums)


CHAIN = Chain("sum", Settings, {"values": Values}, {"sums": Sums}, (add,))

bare = FastAPI()
_buffer = memoryview(bytearray(65 << 20))


@bare.post("/sum")
async def bare_sum(request: Request) -> float:
    size = 0
    async for chunk in request.stream():
        _buffer[size : size + len(chunk)] = chunk
        size += len(chunk)
    return float(np.frombuffer(_buffer[:size], np.float32).sum())
