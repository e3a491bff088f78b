"""Short programs that use fastlik. Run one from the checkout: `python -m examples.name`."""
