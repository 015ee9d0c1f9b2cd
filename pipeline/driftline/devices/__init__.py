"""Devices, with their streams, events and memory."""
