"""The tables of the result."""
