"""Tables that users see. Their schemas are read from the same annotations that kernels use."""

from functools import cache
from typing import NamedTuple, get_args, get_type_hints

import numpy as np

from driftline.errors import ChainError
from driftline.frames.schema import Column, Schema


class About(NamedTuple):
    """Describes a column of an input or output table: `x: Annotated[F32, About("cm")]`."""

    description: str
    optional: bool = False
    width: int = 1


@cache
def schema_of(name: str, table: type) -> Schema:
    columns = {}
    for field, annotation in get_type_hints(table, include_extras=True).items():
        match get_args(annotation):
            case (array, About() as about):
                columns[field] = Column(np.dtype(get_args(array)[0]), *about)
            case _:
                raise ChainError(
                    f"{table.__name__}.{field} must be annotated as Annotated[F32, About(...)] or the like"
                )
    return Schema(name, columns)
