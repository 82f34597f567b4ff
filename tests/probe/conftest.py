import numpy as np
import pytest
from PIL import Image

from fcm_jax.errors import InputError
from fcm_jax.pretrained.sources import find_weights


@pytest.fixture(scope="session")
def resnet_18():
    """The smallest backbone's weights file."""
    try:
        return find_weights("resnet-18")
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def texture():
    """Draws stripes, spots or clouds, whose scale and phase depend on the seed."""

    def draw(kind, seed, size=96):
        rng = np.random.default_rng([seed, *kind.lower().encode()])
        y, x = np.indices((size, size)) * rng.uniform(0.4, 0.6) + rng.uniform(0, 9, (2, 1, 1))
        coarse = Image.fromarray(rng.integers(0, 256, (7, 7, 3), np.uint8))
        clouds = np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))
        patterns = {"stripes": np.sin(x + y / 4) > 0, "spots": np.sin(x) + np.sin(y) > 1}
        if kind.lower() not in patterns:
            return clouds
        return (170 * patterns[kind.lower()][..., None] + clouds // 3).astype(np.uint8)

    return draw


@pytest.fixture(scope="session")
def write_dataset(texture):
    def write(folder, classes, seeds):
        """`classes` maps each folder's name to the kind of texture in it."""
        for name, kind in classes.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            for seed in seeds:
                Image.fromarray(texture(kind, seed)).save(folder / name / f"{seed:03}.png")
        return folder

    return write
