"""The KServe v2 protocol over HTTP, which Triton's clients speak. docs/triton.md describes it."""
