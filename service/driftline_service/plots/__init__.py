"""Figures for files, drawn with Matplotlib. They are on white, to go into talks and papers."""
