"""What every `JobStore` must do."""

import asyncio
from datetime import UTC, datetime, timedelta

from driftline_service.jobs import transitions
from driftline_service.jobs.job import State
from driftline_service.jobs.store import Change
from tests.service.records import TIMING, new_record


async def test_a_record_comes_back_as_it_was_and_its_id_is_taken_once(store):
    first, second = new_record(id="a" * 32, label="\0'é"), new_record(id="a" * 32)
    stored = await store.create(first)
    assert stored.model_dump() == first.model_dump()
    assert await store.create(second) == stored == await store.read(first.job.id)
    assert await store.read("nobody") is None
    assert await store.read("*.> \0") is None


async def test_of_racing_changes_one_wins(store):
    old = await store.create(new_record())
    rivals = [transitions.cancel(old), transitions.finish(old, TIMING), transitions.expire(old)]
    (winner,) = filter(None, await asyncio.gather(*(store.replace(old, new) for new in rivals)))
    assert await store.read(old.job.id) == winner


async def test_a_deleted_job_has_no_hold_on_a_later_one_with_its_id(store):
    queued = await store.create(new_record())
    ended = await store.replace(queued, transitions.cancel(queued))
    await store.remove(ended)
    later = await store.create(new_record(id=queued.job.id))
    assert await store.replace(queued, ended) is None
    await store.remove(ended)
    assert await store.read(later.job.id) == later


async def test_each_job_is_leased_once_by_priority_and_age_until_it_is_given_back(store):
    ids = [(await store.create(new_record(priority=priority))).job.id for priority in (0, -2, 2, 0)]
    leases = [await store.pull() for _ in ids]
    assert [ids.index(lease.job_id) for lease in leases] == [2, 0, 3, 1]
    waiting = asyncio.create_task(store.pull())
    await leases[0].renew()
    assert not (await asyncio.wait([waiting], timeout=0.05))[0]
    await leases[1].close(is_over=False)
    assert (await waiting).job_id == ids[0]


async def test_a_job_whose_holder_vanished_is_offered_again(open_store):
    async with open_store() as store:
        queued = await store.create(new_record())
        await store.pull()
        running = await store.replace(queued, transitions.start(queued, "cpu"))
    async with open_store() as store:
        assert await store.read((await store.pull()).job_id) == running


async def test_jobs_are_found_by_state_age_deadline_and_end(store):
    now = datetime.now(UTC)
    hour = timedelta(hours=1)
    late, ended, timely = [await store.create(new_record(deadline=time)) for time in (now, now, now + hour)]
    ended = await store.replace(ended, transitions.cancel(ended))
    assert await store.newest(None, None, 2) == [timely.job, ended.job]
    assert await store.newest(State.QUEUED, timely.job.position, 9) == [late.job]
    assert await store.count(State.QUEUED) == 2
    assert await store.overdue(now) == [late.job.id]
    assert (await store.ended_before(now), await store.ended_before(now + hour)) == ([], [ended.job.id])


async def test_listeners_hear_of_changes(store):
    heard = asyncio.Queue()
    store.listen(heard.put_nowait)
    store.publish(change := Change("a", step="fit"))
    assert await heard.get() == change
