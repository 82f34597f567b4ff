"""A model from outside the package: a small CNN on the mean of the views.

python train.py --plugin examples/custom_model.py --model mean-view --workdir runs/mean
python eval.py --plugin examples/custom_model.py --checkpoint runs/mean
"""

import flax.linen as nn
from jaxtyping import Array, UInt8

import fcm_jax


class MeanView(fcm_jax.Model):
    """Averaging the views blurs whatever is out of focus, and whatever glints."""

    @nn.compact
    def __call__(self, views: UInt8[Array, "B views H W 3"]) -> fcm_jax.Outputs:
        x = (views.mean(axis=1) - 128) / 64
        for layer in range(self.config.layers):
            x = nn.relu(nn.Conv(16 * 2**layer, (3, 3), strides=2, dtype=self.dtype)(x))
        features = x.mean(axis=(1, 2)).astype("float32")
        return fcm_jax.Outputs(nn.Dense(self.outputs, name="classify")(features), features)


fcm_jax.register_model(fcm_jax.ModelSpec("mean-view", MeanView))
