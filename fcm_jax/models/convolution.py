"""The definition of FCM's CNN. `cpu/` computes the same sums in another order."""

from collections.abc import Sequence

import jax
from jaxtyping import Array, Float, UInt8

GREY = 128
SPREAD = 64


def cnn(
    pixels: UInt8[Array, "... H W 3"],
    kernels: Sequence[Float[Array, "5 5 in out"]],
    biases: Sequence[Float[Array, " out"]],
) -> Float[Array, "... h w C"]:
    """Convolutions of stride 2 and SAME padding, each with a ReLU, in the weights' precision."""
    # The paper does not state its input scaling. Uncentred input often fails to train.
    x = (pixels.reshape(-1, *pixels.shape[-3:]).astype(kernels[0].dtype) - GREY) / SPREAD
    for kernel, bias in zip(kernels, biases, strict=True):
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=layout)
        x = jax.nn.relu(x + bias)
    return x.reshape(*pixels.shape[:-3], *x.shape[1:])
