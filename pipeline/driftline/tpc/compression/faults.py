"""How a stream is refused."""

from driftline.errors import FrameError

COLUMN = "compressed.bytes"


def refusal(fault: str) -> FrameError:
    return FrameError(f"{COLUMN} {fault}", column=COLUMN)


def damaged(sign: str) -> FrameError:
    return refusal(f"is damaged: {sign}; send an intact copy")
