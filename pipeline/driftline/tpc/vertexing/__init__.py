"""Grouping tracks into collisions."""
