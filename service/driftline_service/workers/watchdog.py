"""Inside a worker: which step each call has reached, and whether one is stuck there."""

import copy
import dataclasses
import functools
from contextvars import ContextVar
from typing import Any

from driftline import Chain
from driftline.engine.step import Step
from driftline_service.config import MIB

_BYTES_PER_ALLOWANCE = 256 * MIB


@dataclasses.dataclass
class Headway:
    frame_bytes: int
    step: str | None = None
    seconds: float = 0
    """Spent in that step."""

    def allowance(self, step_seconds: float) -> float:
        return step_seconds * max(1, self.frame_bytes / _BYTES_PER_ALLOWANCE)


HEADWAY: ContextVar[Headway] = ContextVar("headway")


def watched(chain: Chain[Any]) -> Chain[Any]:
    """The same chain, whose steps note their start in the running task's `HEADWAY`."""
    return dataclasses.replace(chain, steps=tuple(map(_watched, chain.steps)))


def _watched(step: Step) -> Step:
    @functools.wraps(step.function)
    def function(*tables: Any) -> Any:
        headway = HEADWAY.get()
        headway.step, headway.seconds = step.name, 0
        return step.function(*tables)

    twin = copy.copy(step)
    twin.function = function
    return twin


def find_stuck(calls: list[Headway], elapsed: float, step_seconds: float) -> str | None:
    """Advance the clocks of the calls that hold a lane, as the oldest always does, and say if one has run out."""
    for age, call in enumerate(calls):
        if call.step or age == 0:
            call.seconds += elapsed
            if call.seconds > (limit := call.allowance(step_seconds)):
                return f"the step {call.step or 'upload'} was stuck: it took over {limit:.0f} s (see --step-timeout)"
    return None
