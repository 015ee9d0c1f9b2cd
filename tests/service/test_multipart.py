from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline_service.api.multipart import MultipartReader, boundary_of
from driftline_service.problems import ServiceError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
DELIMITER = b"\r\n--edge"
HEADER = b'\r\nContent-Disposition: form-data; name="a"\r\n\r\n'

near_misses = st.sampled_from([DELIMITER[:length] for length in range(len(DELIMITER))])
contents = st.lists(near_misses | st.binary(max_size=4)).map(b"".join).filter(lambda data: DELIMITER not in data)
forms = st.lists(st.tuples(st.sampled_from(["frame", "settings"]), contents), max_size=3)
cuts = st.sets(st.integers(0, 400)) | st.just(range(400))


def encoded(parts):
    head = '--edge\r\nContent-Type: a/b\r\ncontent-disposition: form-data; filename="é; name=x"; name="{}"\r\n\r\n'
    return b"".join(head.format(name).encode("latin-1") + content + b"\r\n" for name, content in parts) + b"--edge--"


def parsed(body, cuts=()):
    parts = []

    def open_part(name):
        parts.append((name, content := bytearray()))
        return content.extend

    parser = MultipartReader(b"edge", open_part)
    for start, stop in pairwise([0, *sorted(cuts), None]):
        parser.feed(body[start:stop])
    parser.finish()
    return parts


@seeded
@given(forms, cuts, st.sampled_from([b"", b"\r\n", b"a preamble\r\n"]), st.sampled_from([b"", b"\r\n", b"\r\nmore"]))
def test_any_form_in_any_chunks(parts, cuts, preamble, epilogue):
    assert parsed(preamble + encoded(parts) + epilogue, cuts) == parts


@seeded
@given(st.lists(st.sampled_from([DELIMITER, b"--edge", HEADER, b"--", b"\r\n", b"\xff"])).map(b"".join), cuts)
def test_any_body_is_read_or_refused(body, cuts):
    try:
        names = {name for name, _ in parsed(body, cuts)}
    except ServiceError as error:
        names = set() if error.problem.status == 400 else None
    assert names in ({"a"}, set())


def test_a_body_cut_short_is_refused():
    body = encoded([("settings", b"{}"), ("frame", b"PK")])
    for length in range(len(body)):
        with pytest.raises(ServiceError, match="closing boundary"):
            parsed(body[:length])


MALFORMED = {
    "header length": b"--edge\r\n" + b"x" * 9000,
    "Missing Content-Disposition": b"--edge\r\n\r\nx\r\n--edge--",
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(ServiceError, match=cause):
        parsed(MALFORMED[cause])


@pytest.mark.parametrize("parameters", ["; boundary=a=b", '; charset=utf-8; BOUNDARY="a=b"', ";boundary=a=b; x=y"])
def test_the_boundary_is_found(parameters):
    assert boundary_of(f"Multipart/Form-Data{parameters}") == b"a=b"


def test_the_boundary_is_needed():
    with pytest.raises(ServiceError, match="needs a boundary"):
        boundary_of("multipart/form-data")
