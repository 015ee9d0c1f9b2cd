"""The table that holds a stream."""

from typing import Annotated, NamedTuple

from driftline import U8, About


class Compressed(NamedTuple):
    bytes: Annotated[U8, About("a frame's clusters as one versioned, checksummed stream")]
