"""Each command's flags, in a module of its name whose docstring is its summary. They import nothing slow."""
