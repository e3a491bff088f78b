"""Fitting. `members` runs `descent` or `lbfgs`, the two kinds of `method`, on a `problem`."""
