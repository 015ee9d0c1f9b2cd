import pytest

from driftline_service.jobs.database import FORMAT_VERSION, open_database
from driftline_service.problems import StoreError


async def test_a_newer_format_is_refused(tmp_path):
    with open_database(tmp_path) as (_, write):
        assert await write("PRAGMA synchronous") == [(2,)]
        await write(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(StoreError, match=f"has format {FORMAT_VERSION + 1}"), open_database(tmp_path):
        pass


@pytest.mark.parametrize(("name", "cause"), [("frames/mine.npz", "empty folder"), ("jobs.sqlite", "not a database")])
def test_somebody_elses_files_are_left_alone(tmp_path, name, cause):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("precious")
    with pytest.raises(StoreError, match=cause), open_database(tmp_path):
        pass
    assert path.read_text() == "precious"
