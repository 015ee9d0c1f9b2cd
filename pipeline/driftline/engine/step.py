"""A step's signature is its contract: the tables that it needs, and the one that it makes."""

from collections.abc import Awaitable, Callable
from inspect import iscoroutinefunction
from typing import Any, get_type_hints

from driftline.engine.run import Run
from driftline.errors import ChainError


class Step:
    def __init__(self, function: Callable[..., Awaitable[Any]], *, cpu_only: bool = False) -> None:
        hints = get_type_hints(function)
        self.function, self.cpu_only = function, cpu_only
        self.name = function.__name__
        self.summary = (function.__doc__ or "").partition("\n")[0]
        self.makes: type = hints.pop("return", None)
        parameters = list(hints.values())
        if parameters[:1] != [Run] or self.makes is None or len(hints) != function.__code__.co_argcount:
            raise ChainError(f"step {self.name} must take a Run first, and annotate its tables and its result")
        if not iscoroutinefunction(function):
            raise ChainError(f"step {self.name} must be defined with `async def`")
        self.needs: tuple[type, ...] = tuple(parameters[1:])

    def __repr__(self) -> str:
        return f"<step {self.name}>"


def step(function: Callable[..., Awaitable[Any]]) -> Step:
    """Make a step of `async def name(run: Run, table: SomeTable, ..., settings: ChainSettings) -> NewTable`."""
    return Step(function)


def cpu_step(function: Callable[..., Awaitable[Any]]) -> Step:
    """As `step`, for one that runs on the CPU even where there is a GPU."""
    return Step(function, cpu_only=True)
