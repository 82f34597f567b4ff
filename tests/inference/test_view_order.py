from types import SimpleNamespace

import pytest

from fcm_jax import InputError
from fcm_jax.inference.predictor import Predictor
from tests.lightfield.captures import as_mosaic, capture, save


@pytest.mark.parametrize("views", [3, 5])
def test_a_model_of_several_views_refuses_a_snaking_mosaic(tmp_path, views):
    field = capture((5, 5), (64, 64))
    field[1::2] = field[1::2, ::-1]
    model = SimpleNamespace(views=views, views_are_optional=False, whole_grid=False, notes=())
    predictor = Predictor(model)
    with pytest.raises(InputError, match=r"a\.png: .*snaking order"):
        predictor.predict(save(tmp_path / "a.png", as_mosaic(field)))
