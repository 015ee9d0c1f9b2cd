"""The final fit, and what is derived from it."""
