"""Factorize-Connect-Merge (Wang, Zhang and Sun), for patches. Equation numbers are the paper's."""

from typing import Any

import chex
import einops
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped, UInt8

from fcm_jax.lightfield.geometry import slice_indices
from fcm_jax.models.alignment import aligned_changes
from fcm_jax.models.base import FEATURES, Model, Outputs
from fcm_jax.models.convolution import GREY
from fcm_jax.models.initializers import gate_bias, gate_kernel, merge_kernel, pooling_gate_kernel
from fcm_jax.models.layers import GATES, BiLSTM, ShallowCNN

_DIFFERENCE_GAIN = 4  # neighbouring views differ by a few grey levels
_ENERGY_GAIN = {"differences": 2, "aligned": 16}  # what alignment leaves is smaller
_LARGE_MAP = 8  # features along a side of the patch


def factorize(per_view: Shaped[Array, "views ..."]) -> Shaped[Array, "4 N ..."]:
    """Equations 1 to 4: the horizontal, left-diagonal, vertical and right-diagonal slice.

    `per_view` holds anything for each of the 4N - 3 views of `geometry.select_views`.
    """
    return per_view[slice_indices((len(per_view) + 3) // 4)]


def emphasise(per_view: Float[Array, "views ..."], gain: float) -> Float[Array, "views ..."]:
    """Multiplies each view's difference from the centre by `gain`.

    Neighbouring views differ so little that the LSTM is otherwise slow to notice.
    """
    if gain == 1:
        return per_view
    centre = per_view[len(per_view) // 2]
    return centre + gain * (per_view - centre)


def amplified_differences(views: UInt8[Array, "B views H W 3"]) -> UInt8[Array, "B views H W 3"]:
    """Each view minus the central one, as a picture in which grey means no change."""
    differences = views.astype(jnp.int32) - views[:, views.shape[1] // 2, None]
    return jnp.clip(GREY + _DIFFERENCE_GAIN * differences, 0, 255).astype(jnp.uint8)


def _shared(module: type[nn.Module], axis: int) -> Any:
    """The module mapped over an axis, with one set of weights."""
    return nn.vmap(module, {"params": None}, {"params": False}, in_axes=axis, out_axes=axis)


class FCM(Model):
    """Views in, logits and the light-field feature out."""

    appearance: bool = True
    """Without it, the difference encoder sees nothing of the central view."""

    def setup(self) -> None:
        xavier = nn.initializers.xavier_uniform()
        self.cnn = _shared(ShallowCNN, 1)(self.config.layers, self.paper_init, self.dtype)
        side = self.config.patch_size // self.config.stride
        pools = self.config.encoder != "views" and side >= _LARGE_MAP
        start = pooling_gate_kernel(side**2) if pools else gate_kernel
        self.gates = nn.Dense(2 * GATES, dtype=self.dtype, kernel_init=start, bias_init=gate_bias)
        # Aligned changes have half the resolution, which takes the place of the first layer.
        self.halves = self.config.aligns and self.config.layers > 1
        first = 1 if self.halves else 0
        self.difference_cnn = _shared(ShallowCNN, 1)(self.config.layers, False, self.dtype, first)
        self.difference_gates = nn.Dense(2 * GATES, use_bias=False)
        self.lstm = _shared(BiLSTM, 0)(self.config.activation)
        plain = self.paper_init or self.config.views == 1
        self.reduce = nn.Dense(FEATURES, kernel_init=xavier if plain else merge_kernel)
        self.classify = nn.Dense(self.outputs, kernel_init=xavier)

    def __call__(self, views: UInt8[Array, "B views H W 3"]) -> Outputs:
        features = self.features(views)
        return Outputs(self.classify(features), features)

    def features(self, views: UInt8[Array, "B views H W 3"]) -> Float[Array, "B ... 256"]:
        chex.assert_shape(views, (None, self.config.view_count, None, None, 3))
        chex.assert_type(views, jnp.uint8)
        # The slices cross at the centre, so encoding comes first and takes each view once.
        by_difference = self.config.encoder != "views" and self.config.views > 1
        encoded = self.encode_differences(views) if by_difference else self.encode(views)
        return self.merge(self.connect(factorize(emphasise(encoded, self.config.emphasis))))

    def encode(self, views: UInt8[Array, "B views H W 3"]) -> Float[Array, "views B ... gates"]:
        """Equation 5, and the LSTM's input matrix."""
        return self.project(self.cnn(views)).astype(jnp.float32).swapaxes(0, 1)

    def encode_differences(
        self, views: UInt8[Array, "B views H W 3"]
    ) -> Float[Array, "views B ... gates"]:
        """Not in the paper: equation 5 for the centre, plus the texture of each view's change."""
        centre, changes = self.inputs(views)
        maps = self.difference_cnn(changes).astype(jnp.float32)
        energy = jnp.log1p(_ENERGY_GAIN[self.config.encoder] * self.pool(maps))
        # The channels rise and fall together, which would leave the rest slow to be learnt.
        gates = self.difference_gates(energy - 0.8 * energy.mean(-1, keepdims=True)).swapaxes(0, 1)
        return gates + self.encode(centre) if self.appearance else gates

    def inputs(self, views: UInt8[Array, "B views H W 3"]) -> tuple[Array, Array]:
        """The central view, and a picture of each view's change."""
        centre = views[:, views.shape[1] // 2, None]
        if not self.config.aligns:
            return centre, amplified_differences(views)
        with jax.default_matmul_precision("highest"):  # changes are a fraction of a grey level
            changes = aligned_changes(views)
        return centre, changes if self.halves else changes.repeat(2, 2).repeat(2, 3)

    def pool(self, maps: Float[Array, "B views h w C"]) -> Float[Array, "B views ... C"]:
        return maps.mean((2, 3))

    def project(self, maps: Float[Array, "B views h w C"]) -> Float[Array, "B views ... gates"]:
        return self.gates(einops.rearrange(maps, "b v h w c -> b v (h w c)"))

    def connect(self, slices: Float[Array, "4 N B ... gates"]) -> Float[Array, "4 B ... 256"]:
        """Equation 6: one Bi-LSTM reads each slice."""
        return self.lstm(slices)

    def merge(self, per_slice: Float[Array, "4 B ... 256"]) -> Float[Array, "B ... 256"]:
        """Equation 7, and the reduction to 256 features."""
        return nn.relu(self.reduce(jnp.concatenate(per_slice, axis=-1)))
