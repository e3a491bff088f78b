import pytest

from .boosters import LightGBM, XGBoost


@pytest.fixture(params=[LightGBM, XGBoost])
def booster(request):
    return request.param()
