"""Corrections for a real detector: gains, drift, distortions and the shape of the field."""
