"""How much precision a stream gives up."""

from pydantic import Field

from driftline import Settings

ALL_BITS = 24  # what a float32 has


class Compression(Settings):
    """By default, every whole charge and every width in steps of 1/32 is kept. O2 keeps 4 and 3 bits."""

    charge_bits: int = Field(ALL_BITS, ge=1, le=ALL_BITS)
    """Significant bits kept of `qmax` and `qtot`."""
    width_bits: int = Field(ALL_BITS, ge=1, le=ALL_BITS)
    """Significant bits kept of `sigma_pad` and `sigma_time`."""
