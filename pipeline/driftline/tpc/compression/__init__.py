"""Clusters to a compact stream of bytes and back. Whatever decides a decoded value is part of the stream's format."""
