"""Which nodes there are. Each says so every two seconds, and one that falls silent is dropped."""

import json
import time
from typing import Any

from driftline_service.jetstream.broker import Broker
from driftline_service.jetstream.index import Share

BEAT_SECONDS = 2


class Roster:
    def __init__(self, broker: Broker, silence_seconds: float) -> None:
        self._broker, self._silence_seconds = broker, silence_seconds
        self._heard: dict[str, tuple[float, bytes]] = {}

    async def open(self) -> None:
        await self._broker.listen("nodes", self._note)

    async def beat(self, devices: list[dict[str, Any]]) -> None:
        await self._broker.broadcast("nodes", json.dumps(devices).encode())

    async def leave(self) -> None:
        await self._broker.broadcast("nodes", b"")

    def other_devices(self) -> list[dict[str, Any]]:
        devices = [device for _, beat in self._others().values() for device in json.loads(beat)]
        return sorted(devices, key=lambda device: device["node"])

    def share(self) -> Share:
        """While nodes come and go their views differ, so a chore may be done twice, or late."""
        others = self._others()
        return Share(of=len(others) + 1, rank=sum(other < self._broker.sender for other in others))

    def _others(self) -> dict[str, tuple[float, bytes]]:
        since = time.monotonic() - self._silence_seconds
        self._heard = {node: last for node, last in self._heard.items() if last[0] > since}
        return self._heard

    def _note(self, sender: str, beat: bytes) -> None:
        if beat:
            self._heard[sender] = time.monotonic(), beat
        else:
            self._heard.pop(sender, None)
