"""Following jobs as they change."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from driftline_service.jobs.store import Change

MAX_BACKLOG = 10_000


class Subscription:
    """The ids of the jobs that changed. It closes when the server stops, or if its reader falls too far behind."""

    def __init__(self, *, is_open: bool) -> None:
        self.is_open = is_open
        self._changed: dict[str, None] = {}
        self._stirred = asyncio.Event()

    def note(self, job_id: str) -> None:
        if self.is_open:
            self._changed[job_id] = None
            self.is_open = len(self._changed) < MAX_BACKLOG
            self._stirred.set()

    def close(self) -> None:
        self.is_open = False
        self._stirred.set()

    async def take(self, patience_seconds: float) -> list[str]:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_seconds):
                await self._stirred.wait()
        self._stirred.clear()
        changed, self._changed = self._changed, {}
        return list(changed)


class News:
    """Hands a store's changes to those who wait for them."""

    def __init__(self) -> None:
        self.steps: dict[str, str] = {}
        """The step that each running job has reached. It is not worth a write to the store."""
        self._subscriptions: defaultdict[str | None, set[Subscription]] = defaultdict(set)
        self._is_open = True

    def note(self, change: Change) -> None:
        if change.step:
            self.steps[change.id] = change.step
        else:
            self.steps.pop(change.id, None)
        for topic in (change.id, None):
            for subscription in self._subscriptions.get(topic, ()):
                subscription.note(change.id)

    @contextmanager
    def subscribe(self, job_id: str | None = None) -> Iterator[Subscription]:
        """To one job, or to all."""
        self._subscriptions[job_id].add(subscription := Subscription(is_open=self._is_open))
        try:
            yield subscription
        finally:
            self._subscriptions[job_id].remove(subscription)
            if not self._subscriptions[job_id]:
                del self._subscriptions[job_id]

    def close(self) -> None:
        """End every wait now, so that none holds up the server's stop."""
        self._is_open = False
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                subscription.close()
