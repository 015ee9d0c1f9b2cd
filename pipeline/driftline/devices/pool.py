"""A fixed set of host threads, which share out large launches, copies and checks."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

COPY_ELEMENTS = 1 << 19  # enough to be worth a thread's waking


class Pool:
    """The threads are daemons, so that one stuck in a driver cannot keep the process from ending."""

    def __init__(self, threads: int, name: str) -> None:
        self.size = threads
        self._tasks: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.submit: Callable[[Callable[[], object]], None] = self._tasks.put
        self._threads = [threading.Thread(target=self._serve, name=name, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def _serve(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # or an idle thread would keep its last task's arrays alive

    def share(self, work: Callable[[], object], helpers: int) -> int:
        """Call `work` here and on any threads that are free, and return the nanoseconds that those spent.

        It must take its parts from a common supply, and not raise. A helper that comes too late finds its place taken.
        """
        places, spent = [threading.Lock() for _ in range(helpers)], []

        def help_out(place: threading.Lock) -> None:
            if place.acquire(blocking=False):
                started = perf_counter_ns()
                work()
                spent.append(perf_counter_ns() - started)
                place.release()

        for place in places:
            self.submit(partial(help_out, place))
        work()
        for place in places:
            place.acquire()
        return sum(spent)

    def for_each[Part](self, function: Callable[[Part], object], parts: Sequence[Part]) -> int:
        """As `share`, over parts. An error from any of them is raised once no thread is at work."""
        supply, errors = iter(parts), []

        def work() -> None:
            try:
                for part in supply:
                    function(part)
            except Exception as error:  # noqa: BLE001 - raised again by the caller's thread
                errors.append(error)

        spent = self.share(work, min(self.size, len(parts)) - 1)
        if errors:
            raise errors[0]
        return spent

    def copy(self, target: NDArray[Any], source: NDArray[Any]) -> int:
        """Copy and convert; as `share`."""
        if len(source) <= COPY_ELEMENTS:
            target[:] = source
            return 0
        parts = [slice(start, start + COPY_ELEMENTS) for start in range(0, len(source), COPY_ELEMENTS)]
        return self.for_each(lambda part: np.copyto(target[part], source[part], casting="unsafe"), parts)

    def close(self, *, wait: bool = True) -> None:
        for _ in self._threads:
            self._tasks.put(None)
        if wait:
            for thread in self._threads:
                thread.join()
