"""What a chain derives from its steps' signatures."""

import json
from dataclasses import replace
from typing import NamedTuple

import pytest

from driftline import F32, Run, step
from driftline.errors import ChainError, FrameError, SettingsError


@pytest.mark.parametrize(
    ("given", "outputs", "plan"),
    [
        ("counts", ["kept"], ["calibrate", "discriminate", "select"]),
        ("samples", ["kept", "flags"], ["discriminate", "select"]),
        ("samples", ["flags"], ["discriminate"]),
        ("counts", ["counts"], []),
        ("counts", [], []),
    ],
)
def test_a_plan_holds_the_steps_that_are_needed_and_no_others(toy, given, outputs, plan):
    assert [each.name for each in toy.CHAIN.plan(given, outputs)] == plan


def test_of_several_steps_that_make_a_table_the_first_that_can_run_is_taken(toy):
    @step
    async def shortcut(run: Run, counts: toy.Counts) -> toy.Flags: ...

    chain = replace(toy.CHAIN, steps=(shortcut, *toy.CHAIN.steps))
    assert chain.plan("counts", ["flags"]) == [shortcut]
    assert chain.plan("samples", ["flags"]) == [toy.discriminate]


def test_an_output_out_of_reach_is_the_fault_of_whoever_asked_for_it(toy):
    with pytest.raises(SettingsError, match=r"cannot make counts from samples; leave it out"):
        toy.CHAIN.plan("samples", ["counts"])
    with pytest.raises(ChainError, match="cannot make counts from samples"):
        replace(toy.CHAIN, wanted=None).plan("samples", ["counts"])


def test_checking_a_frame_ahead_finds_what_the_engine_would(toy):
    with pytest.raises(FrameError, match=r"samples\.weight is 101"):
        toy.CHAIN.check_frame({"samples.value": [1], "samples.weight": [101]}, toy.ToySettings(threshold=0))
    with pytest.raises(SettingsError, match="cannot make counts"):
        toy.CHAIN.check_frame({"samples.value": [1]}, toy.ToySettings(threshold=0, outputs=["counts"]))


def test_settings_come_as_a_model_a_mapping_or_json(toy):
    model = toy.ToySettings(threshold=2)
    for given in (model, {"threshold": 2}, '{"threshold": 2}', b'{"threshold": 2}'):
        assert toy.CHAIN.parse_settings(given) == model


@pytest.mark.parametrize(
    ("settings", "field", "message"),
    [
        ({}, "threshold", "is required and has no default"),
        ({"threshold": 1, "treshold": 1}, "treshold", "is not a known setting"),
        ('{"threshold": NaN}', "threshold", "finite"),
        ({"threshold": 1, "outputs": ["all"]}, "outputs.0", "'kept'"),
        ("{", None, "Invalid JSON"),
    ],
)
def test_a_bad_setting_is_named(toy, settings, field, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        toy.CHAIN.parse_settings(settings)
    assert refusal.value.field == field


def test_a_chain_describes_itself_in_json(toy):
    about = json.loads(json.dumps(toy.CHAIN.describe()))
    assert about["steps"][0]["summary"] == "Turn counts into samples."
    assert about["steps"][1] == {"name": "discriminate", "summary": "", "needs": ["Samples"], "makes": "Flags"}
    weight = {"dtype": "float32", "description": "1 by default", "optional": True, "width": 1}
    assert about["inputs"]["samples"]["weight"] == weight
    assert about["settings"]["properties"]["threshold"]["description"] == "Samples above this are kept."


def test_a_chains_kernels_are_its_own_and_the_building_blocks(toy):
    modules = {kernel.function.__module__ for kernel in toy.CHAIN.kernels()}
    assert {module for module in modules if not module.startswith("driftline.kernels.")} == {"toy_chain"}
    assert "driftline.kernels.sort" in modules


class Bare(NamedTuple):
    value: F32


async def no_run(table: Bare) -> Bare: ...


async def no_result(run: Run, table: Bare): ...


async def no_annotation(run: Run, table) -> Bare: ...


def not_async(run: Run, table: Bare) -> Bare: ...


@pytest.mark.parametrize("function", [no_run, no_result, no_annotation, not_async])
def test_a_step_with_a_faulty_signature_is_refused(function):
    with pytest.raises(ChainError, match=f"step {function.__name__} must"):
        step(function)


def test_a_table_that_users_see_must_describe_its_columns(toy):
    with pytest.raises(ChainError, match=r"Bare\.value must be annotated"):
        replace(toy.CHAIN, outputs={"bare": Bare}).describe()
