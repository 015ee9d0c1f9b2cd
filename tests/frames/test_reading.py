import gzip
import subprocess
import sys
import zlib

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st

from driftline.errors import FrameError, InputError
from driftline.frames import arrow as columnar
from driftline.frames import batches as batching
from driftline.frames import source
from driftline.frames.root_guards import GuardedFile
from tests.frames.reading import batches, read, written


def arrow(new, table, **options):
    def write(file):
        with new(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, max_chunksize=max(3, len(table) // 10))

    return written(write)


def root(make, *names, **options):
    def write(file):
        with uproot.recreate(file, **options) as directory:
            for name in names or ["tree"]:
                make(directory, name)

    return written(write)


def table_of(columns):
    return pa.table({name: ak.to_arrow(ak.Array(values), extensionarray=False) for name, values in columns.items()})


NESTING = {
    "parquet": lambda columns: written(lambda file: pq.write_table(table_of(columns), file, compression="zstd")),
    "parquet of awkward": lambda columns: written(
        lambda file: pq.write_table(ak.to_arrow_table(ak.Array(columns)), file)
    ),
    "arrow": lambda columns: arrow(pa.ipc.new_file, table_of(columns), compression="zstd"),
    "arrow stream": lambda columns: arrow(pa.ipc.new_stream, table_of(columns), compression="lz4"),
    "ttree": lambda columns: root(lambda directory, name: directory.mktree(name, columns)),
    "rntuple": lambda columns: root(lambda directory, name: directory.mkrntuple(name, columns)),
}
FORMATS = NESTING | {
    "npz": lambda columns: written(lambda file: np.savez_compressed(file, **columns)),
    "csv.gz": lambda columns: gzip.compress(written(lambda file: pyarrow.csv.write_csv(pa.table(columns), file))),
}
FLAT = {
    "X": [1.0, 2, 3, 4],
    "Y": [5.0, 6, 7, 8],
    "fZ": [10.0, 20, 30, 40],
    "det": [1, 0, 1, 1],
    "EventID": [7, 7, 9, 7],
}
FLAT = {name: np.array(values) for name, values in FLAT.items()}
LISTS = ak.Array([[1.0, 2.0], [], [3.0]])
Z = {"columns": {"z": "fz"}}


@pytest.fixture
def small_batches(monkeypatch):
    for module in (source, batching, columnar):
        monkeypatch.setattr(module, "BATCH_ROWS", 6)
    monkeypatch.setattr(batching, "BATCH_EVENTS", 2)


@pytest.mark.parametrize("kind", FORMATS)
def test_columns_are_found_filtered_and_scaled(kind):
    file, options = FORMATS[kind](FLAT), Z | {"where": {"DET": 1}, "length_unit": "mm"}
    assert read(file, **options) == {"x": [0.1, 0.3, 0.4], "y": [0.5, 0.7, 0.8], "z": [1, 3, 4], "event": [7, 9, 7]}
    assert list(batches(file, **options)[0].rows.places) == [0, 2, 3]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_without_rows_is_an_empty_frame(kind):
    assert read(FORMATS[kind](dict.fromkeys("xyz", np.empty(0)))) == {"x": [], "y": [], "z": []}


@pytest.mark.parametrize("kind", NESTING)
def test_each_entry_of_lists_is_an_event(kind):
    hits = ak.zip({"x": LISTS, "y": 2 * LISTS, "z": 3 * LISTS})
    file = NESTING[kind]({"hits": hits, "good": np.array([0, 1, 1]), "id": np.array([40, 50, 60])})
    assert read(file) == {"x": [1, 2, 3], "y": [2, 4, 6], "z": [3, 6, 9], "event": [0, 0, 2]}
    assert read(file, columns={"event": "id"}, where={"good": 1}) == {"x": [3], "y": [6], "z": [9], "event": [60]}
    with pytest.raises(FrameError, match="entries 0 and 2 both have the event number 5"):
        read(NESTING[kind]({"hits": hits, "event": np.array([5, 6, 5])}))
    with pytest.raises(FrameError, match="differ in length"):
        read(NESTING[kind]({"x": LISTS, "y": LISTS, "z": LISTS[::-1]}))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("kind", NESTING)
def test_many_entries_come_in_batches(kind):
    lists = ak.unflatten(np.arange(21.0), [3, 0, 4, 1, 1, 1, 8, 0, 3])
    found = batches(NESTING[kind](dict.fromkeys("xyz", lists)))
    assert np.concatenate([batch.rows.columns["x"] for batch in found]).tolist() == list(range(21))
    assert [event for batch in found for event in np.unique(batch.rows.columns["event"])] == [0, 2, 3, 4, 5, 6, 8]


@pytest.mark.parametrize("kind", ["parquet", "npz"])
def test_no_event_is_split_and_no_row_lost(kind, small_batches):
    @given(st.lists(st.integers(0, 8), min_size=1, max_size=40), st.booleans())
    def check(events, grouped):
        events, rows = np.array(sorted(events) if grouped else events), np.arange(len(events))
        file = FORMATS[kind]({f"points.{name}": rows for name in "xyz"} | {"points.event": events})
        found = [batch.rows for batch in batches(file)]
        assert sorted(row for part in found for row in part.places) == rows.tolist()
        numbers = [np.unique(part.columns["event"]) for part in found]
        assert sorted(np.concatenate(numbers)) == sorted(set(events))
        for part, own in zip(found, numbers, strict=True):
            assert part.columns["x"].tolist() == list(part.places)
            assert part.columns["event"].tolist() == events[part.places].tolist()
            assert len(own) == 1 or (len(own) == 2 and len(part.places) <= 6)

    check()


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, {"columns": {"z": "depth"}}, "no column 'depth'; it has 'X', 'Y', 'fZ'"),
        ({}, {"columns": {"w": "fZ"}}, "no table has 'w'"),
        ({}, {"columns": {"z": "X"}}, "no column of the file is left for x"),
        ({}, Z | {"where": {"det": 2}}, "keeps none of the file's 4 rows: 'det' has '0', '1'"),
        ({}, Z | {"length_unit": "inch"}, "file.length_unit"),
        ({}, {"colums": {}}, "file.colums: is not a known setting"),
        ({"z": list("abcd")}, {}, "'z' holds .*string"),
        ({"z [m]": FLAT["X"]}, {"length_unit": "mm"}, "is mm, but the file has 'z .m.'"),
        ({"run": [1, 1, 1, 2]}, Z, "runs 1 and 2 both have the event number 7"),
        (dict.fromkeys(["z", "pad", "time"], FLAT["X"]), {}, "could give 'clusters', 'points'"),
    ],
)
def test_a_wrong_choice_of_columns_is_explained(change, options, cause):
    with pytest.raises(InputError, match=cause):
        read(FORMATS["parquet"](FLAT | change), **options)


def test_one_of_several_trees_must_be_picked():
    file = root(lambda directory, name: directory.mktree(name, FLAT), "a", "folder/b")
    with pytest.raises(FrameError, match="trees are 'a', 'folder/b'; pick one"):
        read(file, **Z)
    assert read(file, **Z, tree="folder/b")["x"] == [1, 2, 3, 4]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_cut_short_is_refused(kind):
    values = np.random.default_rng(0).random(5000)
    file = FORMATS[kind](dict.fromkeys("xyz", values))
    with pytest.raises(FrameError, match=r"damaged|truncated"):
        read(file[: len(file) // 2 + 1])


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_that_would_inflate_past_the_limit_is_refused(kind):
    file = FORMATS[kind](dict.fromkeys("xyz", np.zeros(50_000)))
    with pytest.raises(FrameError, match="would inflate"):
        read(file, 200_000)


def test_a_damaged_parquet_footer_is_refused_and_aborts_nothing():
    table = pa.table(dict.fromkeys("xyz", np.arange(4.0)))
    file = written(lambda file: pq.write_table(table, file, row_group_size=2, store_schema=False))
    footer, refused = int.from_bytes(file[-8:-4], "little"), 0
    for at in range(len(file) - 8 - footer, len(file)):
        try:
            batches(file[:at] + bytes([file[at] ^ 0x10]) + file[at + 1 :])
        except FrameError:
            refused += 1
    assert refused > footer / 10


def test_a_root_block_is_held_to_its_stated_size():
    values = np.random.default_rng(0).integers(0, 4, 10_000).astype("f4")
    file = bytearray(FORMATS["ttree"](dict.fromkeys("xyz", values)))
    at = file.index(b"ZL\x08", file.index(b"TBasket\x01x")) + 9
    longer = zlib.compress(bytes(1 << 20))
    file[at : at + len(longer)] = longer
    with pytest.raises(FrameError, match="does not end at its stated size"):
        read(file)


def test_a_root_class_with_names_that_are_not_cpp_is_refused():
    file = root(lambda directory, name: directory.mktree(name, FLAT), compression=None)
    allowance = source.Allowance(len(file), None)
    assert "TTree" in GuardedFile(memoryview(file), allowance).streamers
    with pytest.raises(FrameError, match="not C"):
        _ = GuardedFile(memoryview(file.replace(b"fMaxBaskets", b'fMax"askets')), allowance).streamers


def test_a_name_is_never_taken_for_a_path_or_an_expression(tmp_path):
    (other := tmp_path / "other.root").write_bytes(file := FORMATS["ttree"](FLAT))
    for content, options in (
        (file, Z | {"tree": f"{other}:tree"}),
        (file, {"columns": {"z": "X+Y"}}),
        (str(other), {}),
    ):
        with pytest.raises(FrameError, match=r"trees are|no column|columns are"):
            read(content, **options)


def test_the_libraries_of_formats_are_loaded_only_for_their_files():
    script = """
import sys, driftline, driftline_service.cli.run
assert not {"pyarrow", "uproot", "awkward", "pandas"} & sys.modules.keys()
from tests.frames.reading import read
read("x,y,z\\n1,2,3")
assert not {"uproot", "awkward", "pandas"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
