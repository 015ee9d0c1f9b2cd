"""From clusters or points to hits in sector frames, indexed for searching."""
