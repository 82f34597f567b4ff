"""FCM's 5x5, stride-2 convolution, and forms of it that XLA runs faster on a CPU.

The forms compute the same sums in another order. docs/speed.md says what each one gains.
"""

import einops
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

GREY = 128
_SPREAD = 64
_SMALL_MAP = 16  # positions


def first_layer(
    pixels: UInt8[Array, "B H W 3"], kernel: Float[Array, "5 5 3 F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """Centres and scales the pixels, and convolves them in the form that suits the backend."""
    if _is_tuned(pixels) and pixels.shape[2] % 4 == 0:
        return folded(pixels, kernel)
    return plain(scaled(pixels, kernel.dtype), kernel)


def later_layer(
    images: Float[Array, "B H W C"], kernel: Float[Array, "5 5 C F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """Convolves in the form that suits the backend."""
    if not _is_tuned(images):
        return plain(images, kernel)
    small = images.shape[1] * images.shape[2] <= _SMALL_MAP
    return (as_matrix if small else with_fast_input_gradient)(images, kernel)


def scaled(pixels: UInt8[Array, "..."], dtype: jnp.dtype) -> Float[Array, "..."]:
    """The paper does not state its input scaling. Uncentred input often fails to train."""
    return (pixels.astype(dtype) - GREY) / _SPREAD


def plain(
    images: Float[Array, "B H W C"], kernel: Float[Array, "5 5 C F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """The definition: stride 2 and SAME padding."""
    return _convolve(images, kernel, (2, 2), "SAME")


def folded(
    pixels: UInt8[Array, "B H W 3"], kernel: Float[Array, "5 5 3 F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """Takes runs of four pixels as 12 channels, since three do not fill a CPU's vectors."""
    rows = einops.rearrange(pixels, "b h w c -> b h (w c)")
    rows = jnp.pad(rows, ((0, 0), (1, 2), (3, 9)), constant_values=GREY)
    # Without the barrier XLA fuses the padding and the scaling into a scalar loop.
    runs = jax.lax.optimization_barrier(rows).reshape(*rows.shape[:2], -1, 12)
    # A run yields two outputs; the second one's window starts two pixels further on.
    windows = [jnp.pad(kernel, ((0, 0), (start, 3 - start), (0, 0), (0, 0))) for start in (0, 2)]
    wide = einops.rearrange(windows, "o y (x j) c f -> y x (j c) (o f)", j=4)
    pairs = _convolve(scaled(runs, kernel.dtype), wide, (2, 1), "VALID")
    return einops.rearrange(pairs, "b h w (o f) -> b h (w o) f", o=2)


def as_matrix(
    images: Float[Array, "B H W C"], kernel: Float[Array, "5 5 C F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """One product with the whole map. On a small one, most of each window would be padding."""
    batch, height, width, _ = images.shape

    def taps(size: int) -> np.ndarray:
        source, target, tap = np.ogrid[:size, : size // 2, :5]
        return (source == 2 * target + tap - 1).astype(kernel.dtype)

    matrix = jnp.einsum("yip,xjq,pqcf->yxcijf", taps(height), taps(width), kernel)
    flat = images.reshape(batch, -1)
    return (flat @ matrix.reshape(flat.shape[1], -1)).reshape(batch, height // 2, width // 2, -1)


def with_fast_input_gradient(
    images: Float[Array, "B H W C"], kernel: Float[Array, "5 5 C F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """Avoids XLA's input gradient, which convolves a cotangent that is three quarters zeros."""
    return _add_input_gradient(plain(jax.lax.stop_gradient(images), kernel), images, kernel)


# The kernel's gradient stays JAX's own: from a custom rule, `vmap` would compute it once per view.
@jax.custom_vjp
def _add_input_gradient(outputs: Array, images: Array, kernel: Array) -> Array:
    return outputs


def _forward(outputs: Array, images: Array, kernel: Array) -> tuple[Array, Array]:
    return outputs, kernel


def _backward(kernel: Array, cotangent: Array) -> tuple[Array, Array, None]:
    """Each of the four pixels of a 2x2 block gets its gradient from a 3x3 convolution."""
    taps = jnp.pad(kernel, ((1, 0), (1, 0), (0, 0), (0, 0)))
    phases = einops.rearrange(taps, "(y i) (x j) c f -> y x f (i j c)", i=2, j=2)[::-1, ::-1]
    blocks = _convolve(cotangent, phases, (1, 1), "SAME")
    return cotangent, einops.rearrange(blocks, "b h w (i j c) -> b (h i) (w j) c", i=2, j=2), None


_add_input_gradient.defvjp(_forward, _backward)


def _is_tuned(images: Array) -> bool:
    return jax.default_backend() == "cpu" and images.shape[1] % 2 == images.shape[2] % 2 == 0


def _convolve(images: Array, kernel: Array, strides: tuple[int, int], padding: str) -> Array:
    return jax.lax.conv_general_dilated(
        images, kernel, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
