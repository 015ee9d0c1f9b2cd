"""The log on stderr: a line for each event, as text or as JSON, with the id of the job that it concerns."""

import json
import logging
from datetime import UTC, datetime

_FIELDS = ("job", "device")
"""What a call may give in `extra`."""


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        event = {"time": time, "level": record.levelname, "message": record.getMessage().rstrip()}
        fields = {name: value for name in _FIELDS if (value := getattr(record, name, None))}
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        if self._as_json:
            return json.dumps(event | fields | trace)
        line = " ".join([*event.values(), *(f"{name}={value}" for name, value in fields.items())])
        # A message may quote a client, who must not be able to forge a line or steer a terminal.
        return "\n".join([line if line.isprintable() else repr(line)[1:-1], *trace.values()])


def start_logging(style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(style))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("driftline").setLevel(logging.INFO)
