"""Joining, converting and writing results."""

import json

import numpy as np
import pandas as pd
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import uproot

from driftline import Result
from driftline.errors import InputError
from driftline.frames.batches import Rows
from driftline.frames.joining import JoinedResults
from driftline_service.files import write_result

META = {"format": 1}
COLUMNS = {
    "tracks.pt": np.array([0.1, np.nan, 3], np.float32),
    "tracks.cov": np.arange(6, dtype=np.float32).reshape(3, 2),
    "hits.track": np.array([0, 0, 2], np.int32),
    "hits.cluster": np.array([1, 0, 2], np.int32),
    "meta.json": np.frombuffer(json.dumps(META).encode(), np.uint8),
}
RESULT = Result(COLUMNS, None)
CLUSTERS = {"clusters.pad": np.array([5.0, 6, 7, 8])}


def test_joined_hits_point_at_their_tracks_and_at_the_files_rows():
    joined, part = JoinedResults(), COLUMNS | {"tracks.vertex": np.array([0, -1, 1])}
    joined.add(part, Rows({}, range(3)), "points")
    joined.add(part, Rows({}, np.array([10, 20, 30])), "points")
    columns = joined.columns()
    assert columns["hits.track"].tolist() == [0, 0, 2, 3, 3, 5]
    assert columns["hits.cluster"].tolist() == [1, 0, 2, 20, 10, 30]
    assert columns["tracks.vertex"].tolist() == [0, -1, 1, 2, -1, 3]
    assert columns["meta.json"] is COLUMNS["meta.json"]


def test_joined_hits_point_at_the_clusters_that_the_chain_made():
    joined = JoinedResults()
    for start in (0, 100):
        joined.add(COLUMNS | CLUSTERS, Rows({}, range(start, start + 100)), "digits")
    assert joined.columns()["hits.cluster"].tolist() == [1, 0, 2, 5, 4, 6]


def test_to_pandas():
    assert RESULT.to_pandas().loc[2].to_dict() == {"pt": 3, "cov_0": 4, "cov_1": 5}
    assert RESULT.to_pandas("hits").to_dict("list") == {"track": [0, 0, 2], "cluster": [1, 0, 2]}
    with pytest.raises(InputError, match="it has tracks, hits"):
        RESULT.to_pandas("vertices")


def test_to_awkward():
    tracks = Result(COLUMNS | CLUSTERS, None).to_awkward()
    assert tracks.hits.cluster.tolist() == [[1, 0], [], [2]]
    assert tracks.hits.pad.tolist() == [[6, 5], [], [7]]
    assert tracks.cov[2].tolist() == [4, 5]


@pytest.mark.parametrize("rows", [3, 0])
@pytest.mark.parametrize("suffix", [".npz", ".parquet", ".arrow", ".root", ".csv"])
def test_each_formats_own_library_reads_the_result_back(tmp_path, suffix, rows):
    result = {key: values if key == "meta.json" else values[:rows] for key, values in COLUMNS.items()}
    first, *others = write_result(tmp_path / f"r{suffix}", result)
    assert sorted(tmp_path.iterdir()) == sorted([first, *others])
    if suffix == ".npz":
        with np.load(first) as file:
            pt, cov, cluster = file["tracks.pt"], file["tracks.cov"], file["hits.cluster"]
            meta = file["meta.json"].tobytes()
    elif suffix == ".root":
        with uproot.open(first) as file:
            pt, cov, cluster = (file[key].array(library="np") for key in ("tracks/pt", "tracks/cov", "hits/cluster"))
            meta = str(file["meta"])
    elif suffix == ".csv":
        tracks, hits, meta = pd.read_csv(first, dtype="f4"), pd.read_csv(others[0]), others[1].read_text()
        pt, cov, cluster = tracks.pt, tracks[["cov_0", "cov_1"]].to_numpy(), hits.cluster
    else:
        tracks, hits = map(pq.read_table if suffix == ".parquet" else pyarrow.feather.read_table, (first, *others))
        pt, cov, cluster = tracks["pt"], tracks["cov"].to_pylist(), hits["cluster"]
        meta = tracks.schema.metadata[b"meta.json"]
    for found, key in ((pt, "tracks.pt"), (cov, "tracks.cov"), (cluster, "hits.cluster")):
        np.testing.assert_array_equal(np.ravel(found), result[key].ravel())
    assert json.loads(meta) == META


def test_a_columns_name_stays_text_in_csv(tmp_path):
    write_result(tmp_path / "r.csv", {"t.=1+1": np.array([-1]), 't.a,"b"': np.array([2])})
    assert pd.read_csv(tmp_path / "r.csv").to_dict("list") == {"'=1+1": [-1], 'a,"b"': [2]}
