"""Reading each format into frames, beside its library's own reader giving the same columns as NumPy arrays.

python benchmarks/files.py [--rows N] [--cpu-time]
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import uproot

from driftline.engine.file_job import FileJob
from driftline.tpc import CHAIN

TARGET = 1.5
ROWS_PER_EVENT = 2000
JOB = FileJob(CHAIN, {"detector": {"geometry": "alice-run3", "bz": 0.5}})


def of_arrow(read, path):
    columns = (column.combine_chunks() for column in read(path).columns)
    return [np.asarray(column.flatten() if pa.types.is_large_list(column.type) else column) for column in columns]


def of_root(path):
    with uproot.open(path) as file:
        return [np.asarray(ak.ravel(column)) for column in ak.unzip(file["points"].arrays(["x", "y", "z"]))]


def of_npz(path):
    with np.load(path) as file:
        return list(file.values())


def write_root(make, columns, path):
    with uproot.recreate(path) as file:
        getattr(file, make)("points", columns)


def formats(rows):
    """For each file, how to write it and how its library reads it."""
    flat = {name: np.random.default_rng(seed).uniform(-250, 250, rows).astype("f4") for seed, name in enumerate("xyz")}
    lists = {name: ak.unflatten(values, [ROWS_PER_EVENT] * (rows // ROWS_PER_EVENT)) for name, values in flat.items()}
    table, frame = pa.table(flat), {f"points.{name}": values for name, values in flat.items()}
    with_events = pa.table(flat | {"event": np.arange(rows) // ROWS_PER_EVENT})
    parquet, feather = partial(of_arrow, pq.read_table), partial(of_arrow, pyarrow.feather.read_table)
    aligned = partial(np.savetxt, X=np.column_stack(list(flat.values())), fmt="%10.4f", header="x y z")
    return {
        "plain.npz": (partial(np.savez, **frame), of_npz),
        "compressed.npz": (partial(np.savez_compressed, **frame), of_npz),
        "flat.parquet": (partial(pq.write_table, table), parquet),
        "event-column.parquet": (partial(pq.write_table, with_events), parquet),
        "lists.parquet": (partial(ak.to_parquet, ak.Array(lists)), parquet),
        "flat.arrow": (partial(pyarrow.feather.write_feather, table), feather),
        "flat-ttree.root": (partial(write_root, "mktree", flat), of_root),
        "lists-ttree.root": (partial(write_root, "mktree", lists), of_root),
        "lists-rntuple.root": (partial(write_root, "mkrntuple", lists), of_root),
        "commas.csv": (partial(pyarrow.csv.write_csv, table), partial(of_arrow, pyarrow.csv.read_csv)),
        "aligned.txt": (aligned, np.loadtxt),
    }


def best_ms(clock, *readers, repeats=7):
    """The readers take turns, so that they meet the same load."""
    times = np.empty((repeats, len(readers)))
    for repeat, which in np.ndindex(times.shape):
        start = clock()
        readers[which]()
        times[repeat, which] = clock() - start
    return 1000 * times.min(axis=0)


def rows_read(path):
    return sum(len(batch.rows.places) for batch in JOB.batches(path))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--cpu-time", action="store_true", help="of all threads, for a machine that is busy")
    arguments = parser.parse_args()
    rows = arguments.rows // ROWS_PER_EVENT * ROWS_PER_EVENT
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(f"{rows:,} points\n{'file':22}{'MB':>7}{'library ms':>12}{'driftline ms':>14}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for name, (write, read) in formats(rows).items():
            write(path := Path(folder, name))
            assert rows_read(path) == rows
            theirs, ours = best_ms(clock, partial(read, path), partial(rows_read, path))
            verdict = "" if ours <= TARGET * theirs else f"  over {TARGET}"
            print(f"{name:22}{path.stat().st_size / 1e6:7.1f}{theirs:12.1f}{ours:14.1f}{ours / theirs:7.2f}{verdict}")


if __name__ == "__main__":
    main()
