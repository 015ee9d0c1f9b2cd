"""Compiling in several processes, since both compilers hold the GIL.

`multiprocessing` would run the caller's main module again in each. These run this module, and end with their input.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from queue import SimpleQueue

from driftline.errors import DriftlineError, KernelError
from driftline.kernels.lowering import Lowered

MAX_PROCESSES = 8  # each takes about 400 MB, and with more the largest kernel alone decides the time
TEXT_PER_PROCESS = 20_000  # characters that take a few times as long to compile as a process takes to start

Compile = Callable[[Lowered], bytes]


def compile_all(compile_one: Compile, kernels: Sequence[Lowered], cores: int) -> Generator[tuple[int, bytes]]:
    """Each kernel's place in the list and its code, as soon as that is ready."""
    size = min(cores, MAX_PROCESSES, len(kernels), sum(len(kernel.source) for kernel in kernels) // TEXT_PER_PROCESS)
    if size < 2:
        yield from enumerate(map(compile_one, kernels))
        return
    idle = SimpleQueue[subprocess.Popen[bytes]]()

    def delegate(place: int) -> tuple[int, bytes]:
        try:
            return place, _ask(process := idle.get(), compile_one, kernels[place])
        finally:
            idle.put(process)

    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(size))
        for _ in range(size):
            idle.put(_start(stack))
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        longest_first = sorted(range(len(kernels)), key=lambda place: -len(kernels[place].source))
        for done in as_completed([threads.submit(delegate, place) for place in longest_first]):
            yield done.result()


def _start(stack: ExitStack) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the caller
    )
    stack.callback(_end, process)
    return process


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:  # from closing the input of one that has died
        process.kill()


def _ask(process: subprocess.Popen[bytes], compile_one: Compile, kernel: Lowered) -> bytes:
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        process.stdin.write(pickle.dumps((compile_one, kernel)))
        process.stdin.flush()
        answer: bytes | DriftlineError = pickle.load(process.stdout)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        cause = f"the compiler's process ended with status {process.wait()}"
        raise KernelError(f"{kernel.name} was not compiled: {cause}; if memory ran out, use fewer threads") from None
    if isinstance(answer, DriftlineError):
        raise answer
    return answer


def serve() -> None:
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what a compiler prints must not get among the answers
        while True:
            compile_one, kernel = pickle.load(sys.stdin.buffer)
            try:
                answer = compile_one(kernel)
            except DriftlineError as error:
                answer = error
            pickle.dump(answer, answers)
            answers.flush()
