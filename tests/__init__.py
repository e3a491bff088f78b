"""A package, so that `tests/` never joins sys.path and `tests/torch` cannot shadow PyTorch."""
