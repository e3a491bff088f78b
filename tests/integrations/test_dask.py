"""The Dask recipe, on two worker processes."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlik as fl

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
recipe = pytest.importorskip("examples.dask_fit")


def test_uneven_blocks_and_ignored_rows_give_the_single_process_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 6))
    y = np.argmax(x @ rng.normal(size=(6, 4)) + rng.gumbel(size=(1000, 4)), axis=1)
    y[rng.random(1000) < 0.2] = y[1:40] = recipe.IGNORED  # the second block is wholly ignored
    kept = y != recipe.IGNORED

    def means_of_kept_rows(weights):
        loss, d_logits = fl.cross_entropy_and_grad(x[kept] @ weights, y[kept])
        return loss, x[kept].T @ d_logits, 1

    with recipe.local_cluster() as cluster, distributed.Client(cluster) as client:
        assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
        chunked = da.from_array(x, ((1, 39, 700, 0, 260), (4, 2))), da.from_array(y, 333)
        weights = recipe.fit_on_cluster(*chunked, classes=4, ridge=0.01)
    assert abs(weights).max() > 0.5
    assert_allclose(weights, recipe.fit(means_of_kept_rows, (6, 4), ridge=0.01), atol=1e-10)
