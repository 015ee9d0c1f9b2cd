"""How to read a file whose columns are not already those of a frame."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from driftline.errors import SettingsError

UNITS_PER_CM = {"um": 1e4, "mm": 10.0, "cm": 1.0, "m": 0.01}


def _require_number(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    try:
        return handler(value)
    except ValidationError:
        raise ValueError("must be a number") from None


# A whole number stays an integer, since a float would round a long identifier.
Number = Annotated[int | float, WrapValidator(_require_number)]


class FileOptions(BaseModel):
    """The key `file` of a job's settings, whatever the chain."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    columns: dict[str, str] = Field({}, max_length=64)
    """The file's name for a column, such as `{"x": "fV.fX"}`. An empty name leaves an optional column out."""
    where: dict[str, Number] = Field({}, max_length=64)
    """Keeps the rows in which each of these columns of the file has its value."""
    length_unit: Literal["um", "mm", "cm", "m"] | None = None
    """Of x, y and z. By default it is the one in a column's name, as in `x [mm]`, or else cm."""
    table: str | None = None
    """The input table to make, if the file has the columns of several."""
    tree: str | None = None
    """The TTree or RNTuple, if a ROOT file has several."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a text file, if its numbers leave that open."""

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        try:
            # Nested, so that a fault is named by its path in the settings.
            parsed: Self = _WITHIN_SETTINGS.validate_python({"file": options})["file"]
        except ValidationError as error:
            raise SettingsError.from_validation(error) from None
        return parsed


_WITHIN_SETTINGS: TypeAdapter[Any] = TypeAdapter(dict[str, FileOptions])
AS_IT_IS = FileOptions()
