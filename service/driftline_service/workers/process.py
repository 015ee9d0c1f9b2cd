"""Starting and ending a worker process. It imports nothing slow, so the worker loads while the server does."""

import dataclasses
import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from driftline_service.config import WorkerConfig


class WorkerProcess:
    """A running worker, and the server's end of the socket pair to it."""

    def __init__(self, config: WorkerConfig) -> None:
        self.config = config
        self.socket, theirs = socket.socketpair()
        lifeline, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb")
        with theirs, os.fdopen(lifeline, "rb"):
            arguments = [str(theirs.fileno()), json.dumps(dataclasses.asdict(config))]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "driftline_service.workers.main", *arguments],
                pass_fds=[theirs.fileno()],
                stdin=lifeline,
                start_new_session=True,  # Ctrl-C must reach the server alone, which lets requests finish.
            )
            # The system kills the worker when the server's end of the pipe closes, however stuck the worker may be.
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, self._process.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        self.pid = self._process.pid
        self.was_killed = False
        """From outside, as by an operator or for want of memory. `end` sets it."""

    def end(self, patience_seconds: float = 0) -> str:
        """Wait that long for the process to exit, kill it if it has not, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self.was_killed = self._process.wait(patience_seconds) == -signal.SIGKILL
        self._process.kill()
        self._lifeline.close()
        code = self._process.wait()
        return f"exit status {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"
