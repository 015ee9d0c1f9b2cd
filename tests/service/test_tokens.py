import pytest

from driftline.errors import DriftlineError
from driftline_service.tokens import token_for


def test_beyond_loopback_a_token_is_made_once_and_shown_once(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_TOKEN", "")
    assert token_for("127.0.0.1", tmp_path) is token_for("::1", tmp_path) is None
    token = token_for("0.0.0.0", tmp_path / "data")
    assert len(token) > 40
    assert token in capsys.readouterr().err
    assert (tmp_path / "data" / "token").stat().st_mode & 0o777 == 0o600
    assert token_for("::", tmp_path / "data") == token
    assert capsys.readouterr().err == ""


def test_the_variable_holds_everywhere_and_an_emptied_file_opens_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_TOKEN", "mine\n")
    assert token_for("127.0.0.1", tmp_path) == token_for("0.0.0.0", tmp_path) == "mine"
    monkeypatch.delenv("DRIFTLINE_TOKEN")
    (tmp_path / "token").touch()
    with pytest.raises(DriftlineError, match="must hold a token"):
        token_for("0.0.0.0", tmp_path)
