"""Where the pickles of format version 1 look for `Gaussian`."""

from fastlik.likelihoods import Gaussian

__all__ = ["Gaussian"]
