"""Tables of columns, their schemas, and their files."""
