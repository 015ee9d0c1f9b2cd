"""What can go wrong with the store on NATS alone."""

import asyncio
import math
import random
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nats.errors import TimeoutError as NatsTimeoutError
from nats.js import JetStreamContext
from nats.js.errors import BadRequestError

from driftline.engine.timing import StepTiming
from driftline_service.config import ClusterConfig
from driftline_service.jetstream import broker
from driftline_service.jetstream import store as store_module
from driftline_service.jetstream.index import Index, Share, Summary
from driftline_service.jetstream.store import open_jetstream_store
from driftline_service.jobs import transitions
from driftline_service.jobs.folder import DataFolder
from driftline_service.jobs.job import State
from driftline_service.jobs.ledger import Ledger
from driftline_service.jobs.sqlite import open_sqlite_store
from driftline_service.metrics import Metrics
from driftline_service.problems import StoreError
from tests.integration.harness import until
from tests.service.records import TIMING, new_record
from tests.support.nats import cluster_name, nats_servers

cluster = pytest.mark.cluster


@pytest.fixture
def config(nats_url, tmp_path):
    return ClusterConfig([nats_url], "a node", cluster_name(tmp_path), lease_seconds=2)


@pytest.fixture
async def store(config, tmp_path):
    async with open_jetstream_store(tmp_path, config) as store:
        yield store


async def refused(opening, cause):
    with pytest.raises(StoreError, match=cause) as error:
        async with opening:
            pass
    return str(error.value)


@given(st.permutations(range(1, 7)), st.integers(1, 5))
def test_the_index_keeps_the_latest_revision_and_gives_each_job_to_one_node(revisions, nodes):
    index, ids = Index(), list("abcdefgh")
    for revision in revisions:
        for job_id in ids:
            index.note(job_id, revision, Summary("queued" if revision == 6 else "running", job_id, deadline=0))
    assert (index.count(State.QUEUED), index.revision("a")) == (len(ids), 6)
    assert sorted(job_id for rank in range(nodes) for job_id in index.overdue(1, Share(nodes, rank))) == ids
    index.close()


@cluster
async def test_a_folder_goes_with_one_store_alone(store, config, tmp_path):
    await Ledger(store, DataFolder(tmp_path, free_bytes=0, keep_frames=True), Metrics()).add(new_record(), b"frame")
    await refused(open_jetstream_store(tmp_path / "unshared", config), "must share one --data-dir")
    await refused(open_jetstream_store(tmp_path, replace(config, name="empty")), "jobs that NATS does not know")
    await refused(open_sqlite_store(tmp_path), "belongs to a cluster")
    async with open_sqlite_store(tmp_path / "single"):
        await refused(open_jetstream_store(tmp_path / "single", config), "not a cluster's")
    (tmp_path / "cluster").write_text("Driftline cluster, format 10: 0")
    await refused(open_jetstream_store(tmp_path, config), "use the version that wrote it")


@cluster
async def test_the_first_node_waits_for_servers_that_have_yet_to_meet(config, tmp_path, monkeypatch):
    async def refuse_once(*_, **__):
        monkeypatch.undo()
        raise BadRequestError(400, "no suitable peers for placement", 10005)

    monkeypatch.setattr(JetStreamContext, "add_stream", refuse_once)
    async with open_jetstream_store(tmp_path, config) as store:
        assert await store.newest(None, None, 1) == []


@cluster
async def test_an_old_server_is_refused(config, tmp_path, monkeypatch):
    monkeypatch.setattr(broker, "OLDEST_SERVER", (99, 0, 0))
    await refused(open_jetstream_store(tmp_path, config), r"use 99\.0\.0 or newer")


@cluster
async def test_a_job_whose_node_died_before_it_had_a_ticket_gets_one(store):
    record = await store._records.create(new_record())
    assert (await store.pull()).job_id == record.job.id


@cluster
async def test_a_former_holder_cannot_give_away_a_running_job(store, config, tmp_path):
    queued = await store.create(new_record())
    lapsed = await store.pull()
    async with open_jetstream_store(tmp_path, config) as heir:
        await heir.pull()
        await heir.replace(queued, transitions.start(queued, "cpu"))
        async with open_jetstream_store(tmp_path, replace(config, lease_seconds=600)):
            await lapsed.close(is_over=False)
            waiting = asyncio.create_task(store.pull())
            assert not (await asyncio.wait([waiting], timeout=1))[0]
            waiting.cancel()


@cluster
async def test_writes_whose_answers_are_lost_count_once(store, monkeypatch):
    publish, sent = store._broker.streams.publish, set()

    async def lose_first_answer(subject, body, headers):
        answer = await publish(subject, body, headers=headers)
        if (subject, body) not in sent:
            sent.add((subject, body))
            raise NatsTimeoutError
        return answer

    monkeypatch.setattr(store._broker.streams, "publish", lose_first_answer)
    queued = await store.create(record := new_record())
    running = await store.replace(queued, transitions.start(queued, "cpu"))
    assert (queued.stem, running.job.attempts) == (record.stem, 1)
    assert (await store._broker.streams.stream_info(f"{store._broker.name}-queue")).state.messages == 1


@cluster
async def test_a_job_that_ends_before_its_acceptance_is_heard_of_is_counted_once(store, tmp_path, monkeypatch):
    metrics, publish = Metrics(), store._broker.streams.publish
    ledger = Ledger(store, DataFolder(tmp_path, free_bytes=0, keep_frames=True), metrics)
    counted, record = [], new_record()

    async def end_it_and_lose_the_answer(subject, body, headers):
        monkeypatch.setattr(store._broker.streams, "publish", publish)
        await publish(subject, body, headers=headers)
        await ledger.end(record.job.id, transitions.cancel)
        raise NatsTimeoutError

    monkeypatch.setattr(store._broker.streams, "publish", end_it_and_lose_the_answer)
    monkeypatch.setattr(metrics, "note_job", lambda job: counted.append(job.state))
    assert (await ledger.add(record, b"frame")).job.state is State.CANCELLED
    assert counted == [State.CANCELLED, State.QUEUED]


@cluster
async def test_a_job_ends_even_if_its_timing_is_larger_than_a_message(store):
    chance, queued = random.Random(1), await store.create(new_record())
    spans = [("kernel", "fit", "cpu", *(chance.getrandbits(60) for _ in range(5))) for _ in range(30_000)]
    timing = TIMING.model_copy(update={"steps": [StepTiming(name="fit", device="cpu", ms=7, spans=spans)]})
    await store.replace(queued, transitions.finish(queued, timing))
    assert (await store.read(queued.job.id)).timing.steps == [StepTiming(name="fit", device="cpu", ms=7)]


@cluster
async def test_a_leader_that_lags_is_asked_again(store, monkeypatch):
    queued = await store.create(new_record())
    streams, name = store._broker.streams, store._broker.name
    stale = await streams.get_last_msg(f"{name}-records", f"{name}.records.{queued.job.id}")
    ended = await store.replace(queued, transitions.cancel(queued))

    async def answer_once(*_):
        monkeypatch.undo()
        return stale

    monkeypatch.setattr(streams, "get_last_msg", answer_once)
    assert await store.read(queued.job.id) == ended


@cluster
async def test_a_frame_stays_while_its_record_may_still_arrive(store, tmp_path, monkeypatch):
    async def time_out(record):
        raise StoreError("timed out")

    monkeypatch.setattr(store, "create", time_out)
    ledger = Ledger(store, DataFolder(tmp_path, free_bytes=0, keep_frames=True), Metrics())
    with pytest.raises(StoreError):
        await ledger.add(record := new_record(), b"frame")
    assert ledger.folder.frame(record).exists()


@cluster
async def test_deleted_jobs_leave_the_stream_in_time(store, config, tmp_path, monkeypatch):
    async def holds_the_last_deletion_alone():
        return (await store._broker.streams.stream_info(f"{config.name}-records")).state.messages == 1

    for _ in range(3):
        queued = await store.create(new_record())
        await store.remove(await store.replace(queued, transitions.cancel(queued)))
    await store._mirror.catch_up()
    monkeypatch.setattr(store_module, "DELETIONS_KEPT_SECONDS", 0)
    await until(holds_the_last_deletion_alone)
    async with open_jetstream_store(tmp_path, config) as newcomer:
        assert await newcomer.newest(None, None, 9) == []


@cluster
async def test_nodes_and_jobs_outlast_a_restart_of_nats(tmp_path, monkeypatch):
    with nats_servers(tmp_path) as (server,):
        opening = lambda: open_jetstream_store(tmp_path / "data", ClusterConfig([server.url], "a node"))  # noqa: E731
        async with opening() as one, opening() as other:
            first = await one.create(new_record())
            server.process.terminate()
            server.process.wait()
            with monkeypatch.context() as patch:
                patch.setattr(broker, "_RECONNECT_SECONDS", 0)
                with pytest.raises(StoreError, match="can reach no NATS server"):
                    await one.read(first.job.id)
            server.start()
            await until(lambda: one._broker.lost_at == other._broker.lost_at == math.inf)
            second = await one.create(new_record())
            assert await other.newest(None, None, 9) == [second.job, first.job]
            assert (await other.pull()).job_id == first.job.id


@cluster
@pytest.mark.parametrize("secret", [{"user": "node", "password": "sesame"}, {"token": "sesame"}])
async def test_credentials_and_tls(config, tmp_path, secret):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)  # noqa: ASYNC221
    tls = f'tls {{cert_file: "{certificate}", key_file: "{key}", ca_file: "{certificate}", verify: true, timeout: 60}}'
    login = ", ".join(f"{name}: {value}" for name, value in secret.items())

    def joining(**changes):
        return open_jetstream_store(tmp_path / "data", replace(right, **changes))

    with nats_servers(tmp_path, settings=f"{tls}\nauthorization {{{login}, timeout: 60}}") as (server,):
        right = replace(config, servers=[server.url], authority=certificate, certificate=certificate, private_key=key)
        right = replace(right, **secret)
        async with joining() as store:
            assert await store.read((record := await store.create(new_record())).job.id) == record
        complaints = await asyncio.gather(
            refused(joining(**dict.fromkeys(secret, "wrong")), "Authorization Violation"),
            refused(joining(authority=None), "certificate verify failed"),
            refused(joining(certificate=None, private_key=None), "cannot connect"),
            refused(joining(authority=key), "in PEM"),
            refused(joining(servers=config.servers), "secure"),
            refused(joining(servers=[server.url.replace("//", "//a:sesame@")], authority=None), "cannot connect"),
        )
    assert "sesame" not in repr([right, complaints])
