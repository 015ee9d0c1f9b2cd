import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.errors import InputError
from tests.frames.reading import read, written

CLEAN = "x,y,z\n90.5,-1.25,1200\n91,0.125,-3.5\n"
VALUES = {"x": [90.5, 91], "y": [-1.25, 0.125], "z": [1200, -3.5]}
SEMICOLONS = CLEAN.replace(",", ";")

SAME = {
    "clean": CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "capitals and spaces": CLEAN.upper().replace(",", " , "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": '"x","y","z"\n"90,5","-1,25","1200"\n"91","0,125","-3,5"',
    "decimal commas between spaces": CLEAN.replace(",", " ").replace(".", ","),
    "a title in Latin-1": ("Mesures d'été, 2024\nRun,12\n\n" + CLEAN).encode("latin-1"),
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n,,\n  \n\n"),
    "a separator at each end of line": CLEAN.replace("\n", ",\n"),
    "aligned": "    x     y\t z \n 90.5 -1.25  1200  \n   91 0.125  -3.5\n",
    "a comment for a header": "# x y z of run 3\n# x y z\n" + CLEAN[6:],
    "a list at the end": "# format: x, y, z, (id)+\n90.5, -1.25, 1200, 7\n91, 0.125, -3.5, 7, 8\n",
    "a row commented out": "id,x,y,z\n1,90.5,-1.25,1200\n#2,5,5,5\n3,91,0.125,-3.5\n",
    "pandas' index": ",x,y,z,name\n0,90.5,-1.25,1200,a b\n1,91,0.125,-3.5,\n",
    "units": "x [mm]  y_mm  Z (m)\n905 -12.5 12\n910 1.25 -3.5D-2\n".replace("-3.5D-2", "-0.035").replace(
        "905", "9.05D2"
    ),
    "a prefix": "hit_x|hit_y|hit_z|track_charge\n90.5|\N{MINUS SIGN}1.25|1200|1\n91|0.125|-3.5|1\n",
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_is_read_however_it_was_saved(form):
    assert read(SAME[form]) == {name: pytest.approx(values, rel=1e-15) for name, values in VALUES.items()}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "is empty"),
        (b"\0\1\2\3\4\5\0\0", "none of .npz"),
        ("a,b,c\n1,2,3\n", "columns are 'a', 'b', 'c', but it needs .* x y z for points"),
        ("1 2 3\n", "columns are '1', '2', '3'.* --column"),
        ("x,y,z,X\n1,2,3,4\n", "'x', 'X' could each be x"),
        ("x,y,z\n1,2,3\n4,5\n", "line 3, '4,5', has 2 cells for 3 columns"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2.* 6 cells .* needs quotes"),
        ("x,y,z\nmm,mm,mm\n1,2,3\n", "line 2 has 'mm' for 'x', which is not a number"),
        ("x,y,z\n1,2,3\n\n4,,6\n", "line 4 has '' for 'y'"),
        ("x,y,z\n1,2,3\n#N/A,5,6\n", "line 3 has '#N/A'"),
        ("x,y,z\n1,2,3\nx,y,z\n4,5,6\n", "line 3 has 'x'"),
        ("x,y,z\n1,2,3\n# event 2\n4,5,6\n", "line 3 seems to begin another event"),
        ("x;y;z\n1,234;2;3\n", "'1,234' for 'x', whose comma may separate thousands"),
        ("x;y;z\n1,5;2;1.200\n", "'1.200' for 'z', but line 2 has '1,5'"),
        ("x;y;z\n1.200,5;2;3\n", "no separator of thousands"),
        ("x,y,z\n" + "1" * 70_000, "line 2 is longer"),
    ],
)
def test_what_is_doubtful_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_options_settle_what_is_doubtful():
    assert read("x;y;z\n1,234;2;3\n", decimal=",") == {"x": [1.234], "y": [2], "z": [3]}
    assert read("7 8 9\n", columns={"x": "3", "y": "1", "z": "2"}) == {"x": [9], "y": [7], "z": [8]}


def test_a_header_alone_is_an_empty_frame():
    assert read("x,y,z\n") == {"x": [], "y": [], "z": []}


@given(
    st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 3), min_size=1, max_size=5),
    st.sampled_from([",", ";", "\t", " ", ", ", "   ", "|"]),
    st.sampled_from(["", "# "]),
    st.sampled_from(["", "the end"]),
)
def test_what_numpy_writes_is_read_exactly(rows, separator, comment, footer):
    header = separator.join("xyz")
    style = {"delimiter": separator, "header": header, "comments": comment, "footer": footer if comment else ""}
    columns = read(written(lambda file: np.savetxt(file, rows, **style)))
    assert list(zip(*columns.values(), strict=True)) == rows


@given(st.text('xyz,;\t "#\r\n1.-e\0', max_size=30), st.sampled_from(["", "x,y,z\n", "x y z\n1 2 3\n"]))
def test_any_text_is_read_or_refused(text, start):
    try:
        columns = read(start + text)
    except InputError:
        return
    assert len({len(values) for values in columns.values()}) == 1
