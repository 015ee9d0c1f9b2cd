"""The cluster finder's input, and the flags of its output."""

from enum import IntFlag
from typing import Annotated, NamedTuple

import numpy as np

from driftline import F32, U8, About, Array
from driftline.tpc.tables import EventColumn


class Digits(NamedTuple):
    sector: Annotated[U8, About("0 to n-1 on side A (z > 0), n to 2n-1 on side C")]
    row: Annotated[U8, About("pad row, from the innermost")]
    pad: Annotated[Array[np.uint16], About("from 0")]
    time: Annotated[Array[np.uint32], About("time bin, from 0")]
    charge: Annotated[F32, About("above the pedestal, in ADC counts")]
    event: EventColumn


class ClusterFlag(IntFlag):
    SPLIT_IN_PAD = 1
    SPLIT_IN_TIME = 2
    EDGE = 4
    SINGLE = 8
    SATURATED = 16
    BAD_PAD = 32
