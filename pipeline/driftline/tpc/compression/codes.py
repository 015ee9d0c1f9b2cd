"""Numbers with few significant bits. Their codes count them in rising order, with no gaps."""

from driftline import f32, float_bits

MANTISSA_BITS, EXPONENT_BIAS = 23, 127


def bit_length(value: int) -> int:
    """Of 1 to 2**24. A float32 holds these exactly, so its exponent is the same on any device."""
    return (float_bits(f32(value)) >> MANTISSA_BITS) - EXPONENT_BIAS + 1


def code_of(value: int, bits: int) -> int:
    """The code of the nearest number with so many significant bits. Halves go up, as in O2."""
    dropped = max(bit_length(max(value, 1)) - bits, 0)
    return (dropped << (bits - 1)) + ((value + (1 << dropped >> 1)) >> dropped)


def value_of(code: int, bits: int) -> int:
    dropped = max((code >> (bits - 1)) - 1, 0)
    return (code - (dropped << (bits - 1))) << dropped
