"""Calibrations, which jobs name and which can be replaced while jobs run."""
