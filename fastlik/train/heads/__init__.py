"""A head is a likelihood together with what it has learned of the targets, such as their units."""

from typing import Any

from fastlik.likelihoods import Gaussian
from fastlik.likelihoods.base import Elementwise
from fastlik.train.categorical import Categorical
from fastlik.train.heads.base import Head
from fastlik.train.heads.categorical import CategoricalHead
from fastlik.train.heads.custom import CustomHead
from fastlik.train.heads.elementwise import ElementwiseHead
from fastlik.train.heads.gaussian import GaussianHead


def head_type(likelihood: Any) -> type[Head]:
    if isinstance(likelihood, Elementwise):
        return GaussianHead if isinstance(likelihood, Gaussian) else ElementwiseHead
    return CategoricalHead if isinstance(likelihood, Categorical) else CustomHead
