"""The kernel language, its two compilers, and parallel building blocks."""
