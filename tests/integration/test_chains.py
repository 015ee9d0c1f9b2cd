"""Users' own chains."""

import sys

import pytest

from driftline.errors import ChainError
from driftline_service.chains import load_chains
from tests.integration.harness import VALUES, columns_of, form, problem_of, serving, toy_form

MINE = """
import dataclasses
from toy_chain import CHAIN as TOY

CHAIN = dataclasses.replace(TOY, name="mine")
"""


async def test_a_chain_in_the_working_folder_is_served_beside_the_installed_one(toy_env, tmp_path):
    (tmp_path / "my_chain.py").write_text(MINE)
    async with serving(tmp_path / "data", "--chain", "my_chain:CHAIN", env=toy_env, cwd=tmp_path) as server:
        assert [chain["name"] for chain in (await server.http.get("/v1/chains")).json()["chains"]] == ["toy", "mine"]
        assert (await server.http.post("/v1/run", **toy_form())).is_success
        await server.ended(job := await server.submit(form(VALUES, {"factor": 3}, chain="mine")))
        assert columns_of(await server.http.get(f"{job}/result"))["scaled.x"][1] == 3
        refused = await server.http.post("/v1/jobs", **form(VALUES, {"factor": "much"}, chain="mine"))
        assert problem_of(refused, 422)["field"] == "factor"

        schemas = (await server.http.get("/openapi.json")).json()["components"]["schemas"]
        assert schemas["Form"]["properties"]["chain"]["enum"] == ["toy", "mine"]
        assert {"$ref": "#/components/schemas/mine.ToySettings"} in schemas["Form"]["properties"]["settings"]["anyOf"]
        assert schemas["mine.ToySettings"]["required"] == ["factor"]


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("my/chain.py", "give module:name"),
        ("json:CHAIN", "no attribute"),
        ("json:loads", "not a Chain"),
        ("twin:C", "already"),
    ],
)
def test_a_wrong_reference_says_why(reference, cause, tmp_path, monkeypatch):
    (tmp_path / "twin.py").write_text("import copy, driftline.tpc\nC = copy.copy(driftline.tpc.CHAIN)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(ChainError, match=cause):
        load_chains([reference])
