"""compose.yaml, as Compose reads it."""

import json
import re
import shutil

import pytest

from driftline_service.config import ServerConfig
from tests.container.buildah import ROOT, output_of

pytestmark = [
    pytest.mark.container,
    pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose, version 2 or later"),
]


def services(*flags):
    text = output_of("docker-compose", f"--file={ROOT}/compose.yaml", *flags, "config", "--format=json")
    return json.loads(text)["services"]


def volumes_of(service):
    return {volume["target"]: volume["source"] for volume in service["volumes"] if volume["type"] == "volume"}


def test_profiles_add_to_the_cpu_server():
    assert set(services()) == {"cpu"}
    assert set(services("--profile=gpu")) == {"cpu", "gpu"}
    assert set(services("--profile=prometheus")) == {"cpu", "prometheus"}
    assert set(services("--profile=cluster")) == {"cpu", "nats", "node"}


def test_every_port_is_on_loopback_and_has_one_user():
    ports = [port for service in services("--profile=*").values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    fixed = [port["published"] for port in ports if "published" in port]
    assert len(set(fixed)) == len(fixed)


def test_nodes_can_be_scaled_and_they_alone_reach_nats():
    everything = services("--profile=*")
    node, nats = everything["node"], everything["nats"]
    assert not any("published" in port for port in node["ports"])
    assert "/data" in volumes_of(node).keys() & volumes_of(nats).keys()
    assert "ports" not in nats
    neighbours = {name for name, service in everything.items() if service["networks"].keys() & nats["networks"].keys()}
    assert neighbours == {"nats", "node"}


def test_each_server_has_a_stage_a_volume_and_time_to_drain():
    stages = re.findall(r"^FROM \S+ AS (\w+)", (ROOT / "docker/Dockerfile").read_text(), re.M)
    cpu, gpu = map(services("--profile=gpu").get, ("cpu", "gpu"))
    assert volumes_of(cpu)["/data"] != volumes_of(gpu)["/data"]
    for server in (cpu, gpu):
        assert server["build"]["target"] in stages
        assert int(server["stop_grace_period"].removesuffix("s")) > ServerConfig.drain_seconds


def test_prometheus_reads_each_token_from_its_servers_volume():
    everything = services("--profile=*")
    jobs = re.findall(r'file: (\S+)/token}.*?"(\w+):8000"', (ROOT / "docker/prometheus.yml").read_text(), re.S)
    assert [server for _, server in jobs] == ["cpu", "gpu"]
    for folder, server in jobs:
        assert volumes_of(everything["prometheus"])[folder] == volumes_of(everything[server])["/data"]
