"""The HTTP interface: thin routes, and the reading and writing of their bodies."""
