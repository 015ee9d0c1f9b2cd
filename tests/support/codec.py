"""The two steps of compression without the tracker, so that a test chooses the tracks; and what they must give."""

import numpy as np

from driftline import absent
from driftline.engine.tables import schema_of
from driftline.kernels.kernel import kernels_under
from driftline.tpc import TpcSettings
from driftline.tpc.compression.decode import decompress
from driftline.tpc.compression.encode import compress
from driftline.tpc.compression.table import Compressed
from driftline.tpc.tables import Clusters, TrackHits
from tests.support.bench import Bench

ALICE = {"detector": {"geometry": "alice-run3", "bz": 0.5}}
O2_ROUNDING = {"charge_bits": 4, "width_bits": 3}
TYPES = {name: column.dtype.type for name, column in schema_of("clusters", Clusters).columns.items()}
SORTED_BY = ("event", "sector", "row", "time", "pad", "qtot", "qmax", "sigma_pad", "sigma_time", "flags")
STEPS = {"pad": 64, "time": 64, "qtot": 1, "qmax": 1, "sigma_pad": 32, "sigma_time": 32}
PACKAGES = ("driftline.kernels", "driftline.tpc.events", "driftline.tpc.compression")


class Codec:
    """Clusters are columns by their bare names."""

    def __init__(self, device):
        self._bench = Bench(device)
        self._kernels = [kernel for package in PACKAGES for kernel in kernels_under(package)]

    async def encode(self, clusters, tracks=(), settings=ALICE):
        run = self._bench.start(*self._kernels)
        table = Clusters(*(run.upload(clusters[n], t) if n in clusters else absent(t) for n, t in TYPES.items()))
        track = np.repeat(np.arange(len(tracks)), [len(hits) for hits in tracks])
        hits = TrackHits(run.upload(track, np.int32), run.upload(np.concatenate([[], *tracks]), np.int32))
        made = await compress.function(run, table, hits, TpcSettings.model_validate(settings))
        return (await run.download(made.bytes))[0]

    async def decode(self, stream, settings=ALICE):
        run = self._bench.start(*self._kernels)
        given = Compressed(run.upload(stream, np.uint8))
        made = await decompress.function(run, given, TpcSettings.model_validate(settings))
        present = {name: column for name, column in made._asdict().items() if column.present}
        return dict(zip(present, await run.download(*present.values()), strict=True))


def clusters_of(tables):
    return {name.removeprefix("clusters."): tables[name] for name in tables if name.startswith("clusters.")}


def tracks_of(result):
    return np.split(result["hits.cluster"], np.flatnonzero(np.diff(result["hits.track"])) + 1)


def as_stored(clusters, charge_bits=24, width_bits=24):
    """The rounding and the order that the manual promises, in float64."""
    stored = {name: np.asarray(column, TYPES[name]) for name, column in clusters.items()}
    for name in stored.keys() & STEPS.keys():
        whole = np.rint(stored[name].astype(float) * STEPS[name])
        if name not in ("pad", "time"):
            bits = charge_bits if name.startswith("q") else width_bits
            unit = 2.0 ** np.maximum(np.frexp(whole)[1] - bits, 0)
            whole = np.floor(whole / unit + 0.5) * unit
        stored[name] = (whole / STEPS[name]).astype(np.float32)
    order = np.lexsort([stored[name] for name in reversed(SORTED_BY) if name in stored])
    return {name: column[order] for name, column in stored.items()}


def assert_same(clusters, expected):
    assert clusters.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(clusters[name], expected[name], err_msg=name, strict=True)


def scattered(rng, count):
    """Clusters anywhere in the ALICE TPC, with every optional column, and values of any size that a stream holds."""

    def sized(bits, steps):
        return 2.0 ** rng.uniform(-2, bits, count) / steps

    return {
        "sector": rng.choice([0, 17, 35], count),
        "row": rng.integers(0, 152, count),
        "pad": rng.uniform(-0.5, 65.5, count),
        "time": rng.uniform(-200, 600, count),
        "qmax": sized(24, 1),
        "qtot": sized(24, 1),
        "sigma_pad": sized(14, 32),
        "sigma_time": sized(14, 32),
        "flags": rng.integers(-(2**31), 2**31, count) >> rng.integers(0, 32, count),
        "event": rng.choice([-(2**63), -1, 7, 2**63 - 1], count),
    }
