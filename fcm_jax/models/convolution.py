"""FCM's 5x5, stride-2 convolution, and forms of it that XLA runs faster on a CPU.

The forms compute the same sums in another order. docs/speed.md says what each one gains.
"""

import einops
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_FOLD = 4  # pixels along x that the first layer takes as one


def halving_convolution(
    images: Float[Array, "B H W C"], kernel: Float[Array, "5 5 C F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """Stride 2 and SAME padding, in the form that suits the backend."""
    _, height, width, channels = images.shape
    if jax.default_backend() != "cpu" or height % 2 or width % _FOLD:
        return plain(images, kernel)
    return folded(images, kernel) if channels % 8 else with_fast_input_gradient(images, kernel)


def plain(
    images: Float[Array, "B H W C"], kernel: Float[Array, "5 5 C F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """The definition."""
    return _convolve(images, kernel, 2, "SAME")


def folded(
    images: Float[Array, "B H W C"], kernel: Float[Array, "5 5 C F"]
) -> Float[Array, "B H/2 W/2 F"]:
    """Takes blocks of 2x4 pixels as channels, since three channels do not fill a CPU vector."""
    padded = jnp.pad(images, ((0, 0), (1, 3), (1, 3), (0, 0)))
    blocks = einops.rearrange(padded, "b (h i) (w j) c -> b h w (i j c)", i=2, j=_FOLD)
    # A block yields two outputs; the second one's window starts two pixels further on.
    windows = [jnp.pad(kernel, ((0, 1), (start, 3 - start), (0, 0), (0, 0))) for start in (0, 2)]
    wide = einops.rearrange(windows, "o (y i) (x j) c f -> y x (i j c) (o f)", i=2, j=_FOLD)
    return einops.rearrange(_convolve(blocks, wide, 1, "VALID"), "b h w (o f) -> b h (w o) f", o=2)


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
    blocks = _convolve(cotangent, phases, 1, "SAME")
    return cotangent, einops.rearrange(blocks, "b h w (i j c) -> b (h i) (w j) c", i=2, j=2), None


_add_input_gradient.defvjp(_forward, _backward)


def _convolve(images: Array, kernel: Array, stride: int, padding: str) -> Array:
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
