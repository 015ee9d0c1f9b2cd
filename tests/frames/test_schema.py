"""The checks that every frame passes."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from driftline.errors import FrameError
from driftline.frames import schema
from driftline.frames.schema import Column, Schema, check_convertible, check_range, input_table

HITS = Schema(
    "hits",
    {
        "row": Column(np.dtype(np.uint8), "pad row"),
        "y": Column(np.dtype(np.float32), "cm"),
        "event": Column(np.dtype(np.int32), "collision", optional=True),
        "clock": Column(np.dtype(np.int64), "ticks", optional=True),
    },
)
NOTES = Schema("notes", {"code": Column(np.dtype(np.int32), "anything", optional=True)})
GOOD = {"hits.row": [1, 2], "hits.y": [0.5, 1.5]}


def test_the_table_is_found_whatever_the_case_and_nothing_is_copied():
    y = np.zeros(2)
    found, columns = input_table({" Hits.Y": y, "HITS.row": [1, 2]}, [NOTES, HITS])
    assert (found, set(columns)) == (HITS, {"row", "y"})
    assert columns["y"] is y


@pytest.mark.parametrize(
    ("frame", "column", "message"),
    [
        ({}, None, "one table, hits or notes, .* has nothing"),
        ({"y": [1]}, None, "columns named table.column; this one has 'y'"),
        (GOOD | {"notes.code": [1]}, None, "has 'hits', 'notes'"),
        ({"hits.y": [1]}, "hits.row", "is missing"),
        (GOOD | {"hits.Y": [1, 2]}, "hits.Y", "twice"),
        (GOOD | {"hits.z": [1, 2]}, "hits.z", "not a known column; hits may have row, y, event"),
        ({"notes.text": [1]}, "notes.text", "not a known column"),
        (GOOD | {"hits.y": [1]}, "hits.y", "has 1 rows, but hits.row has 2"),
        (GOOD | {"hits.y": [[1], [2]]}, "hits.y", "one-dimensional"),
        (GOOD | {"hits.y": [[1], [2, 3]]}, "hits.y", "one-dimensional"),
        ({"hits.y": [1], "hits.row": 1}, "hits.row", "one-dimensional"),
        *((GOOD | {"hits.y": [bad] * 2}, "hits.y", "integers or floats") for bad in ("1", 1j, True, None)),
    ],
)
def test_a_faulty_layout_is_named(frame, column, message):
    with pytest.raises(FrameError, match=message) as refusal:
        input_table(frame, [HITS, NOTES])
    assert refusal.value.column == column


def test_more_rows_than_kernels_can_index_are_refused():
    column = np.broadcast_to(np.uint8(0), schema.MAX_TABLE_ROWS + 1)
    with pytest.raises(FrameError, match="split the frame"):
        input_table({"notes.code": column}, [NOTES])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("row", [255, 256, 300], "hits.row is 256 in row 1, but must lie in 0 to 255"),
        ("row", np.array([0, -1], np.int8), "hits.row is -1 in row 1, but must lie in 0 to 255"),
        ("row", [3.0, 3.0000001], "hits.row is 3.0000001 in row 1, but must be a whole number"),
        ("y", np.array([0, np.nan], np.float32), "hits.y is nan in row 1, but must be a finite number"),
        ("y", np.array([0, -np.inf], np.float16), "hits.y is -inf in row 1, but must be a finite number"),
        ("y", [0, 1e39], "hits.y is 1e+39 in row 1, but must lie in -3.40282e+38 to 3.40282e+38"),
        ("event", [0, 2**31], "hits.event is 2147483648 in row 1, but must lie in -2147483648 to 2147483647"),
        ("clock", np.array([2**63 - 1, 2**63], np.uint64), "hits.clock is 9223372036854775808 in row 1"),
        ("clock", [-(2.0**63), 2.0**63], "hits.clock is 9.223372036854776e+18 in row 1"),
    ],
)
def test_the_first_value_that_would_not_survive_conversion_is_named(name, values, message):
    with pytest.raises(FrameError) as refusal:
        check_convertible(HITS, {name: np.asarray(values)})
    assert str(refusal.value).startswith(message)
    assert (refusal.value.column, refusal.value.row) == (f"hits.{name}", 1)


@pytest.mark.parametrize("name", ["row", "event", "clock"])
@given(arrays.arrays(arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes(), 2))
def test_a_column_is_accepted_exactly_when_its_type_holds_the_values(name, values):
    limits = np.iinfo(HITS.columns[name].dtype)
    fits = all(math.isfinite(v) and v == int(v) and limits.min <= v <= limits.max for v in values.tolist())
    try:
        check_convertible(HITS, {name: values})
    except FrameError:
        assert not fits
    else:
        assert fits


def test_a_range_includes_its_ends_and_gives_its_reason():
    with pytest.raises(FrameError, match=r"^hits\.y is 3 in row 2, but must lie in 0 to 2\.5, the row's length$"):
        check_range("hits.y", np.array([0, 2.5, 3]), 0, 2.5, ", the row's length")
