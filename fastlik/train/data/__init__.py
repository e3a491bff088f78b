"""The caller's data: checking it, scaling it, and choosing records to hold out."""
