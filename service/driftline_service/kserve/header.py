"""The JSON at the head of an inference request."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from driftline_service.config import MAX_SETTINGS_BYTES
from driftline_service.kserve.regions import Size
from driftline_service.problems import refusal

MAX_TENSORS = 256

Name = Annotated[str, Field(max_length=255)]


class Placement(BaseModel, strict=True, frozen=True, extra="forbid"):
    """A tensor's `parameters`."""

    binary_data: bool | None = None
    binary_data_size: Size | None = None
    shared_memory_region: Name | None = None
    shared_memory_byte_size: Size | None = None
    shared_memory_offset: Size = 0


class RequestedOutput(BaseModel, strict=True):
    name: Name
    parameters: Placement = Placement()


class GivenInput(RequestedOutput):
    datatype: Name
    shape: Annotated[list[Size], Field(max_length=32)]
    data: Annotated[list[int | float], Field(fail_fast=True)] | None = None


class Parameters(BaseModel, strict=True, frozen=True, extra="allow"):
    settings: Annotated[str, Field(max_length=MAX_SETTINGS_BYTES)] | None = None
    calibration: Name | None = None
    timeout: Annotated[int, Field(ge=0, le=10**14)] = 0
    """In microseconds; 0 is none."""
    binary_data_output: bool = False


class Header(BaseModel, strict=True):
    id: Annotated[str, Field(max_length=4096)] | None = None
    parameters: Parameters = Parameters()
    inputs: Annotated[list[GivenInput], Field(max_length=MAX_TENSORS, fail_fast=True)]
    outputs: Annotated[list[RequestedOutput], Field(default_factory=list, max_length=MAX_TENSORS, fail_fast=True)]


def parse[M: BaseModel](model: type[M], text: memoryview) -> M:
    try:
        return model.model_validate_json(bytes(text))
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = ".".join(map(str, fault["loc"]))[:200] or "the request"
        raise refusal(400, f"{place}: {fault['msg']}") from None


def refuse_unknown(parameters: dict[str, Any]) -> None:
    """A misspelt `calibration` must not pass unnoticed. Triton's own parameters mean nothing here."""
    for name in parameters:
        if name not in ("priority", "headers") and not name.startswith(("sequence_", "triton_")):
            raise refusal(400, f"{name[:40]!r} is no parameter; use {', '.join(Parameters.model_fields)}")
