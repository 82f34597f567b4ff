"""The dense form's large convolution, which a CPU computes in the frequency domain.

The transforms are products with small matrices of sines and cosines, which on maps of this size are
quicker than an FFT. A complex number is an axis `r` of two: its real and its imaginary part.
"""

import einops
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from fcm_jax.models import backend


def correlate(
    maps: Float[Array, "N h w C"], kernel: Float[Array, "k k C G"], step: int
) -> Float[Array, "N y x G"]:
    """With no padding, in whichever form takes fewer multiplications."""
    (count, height, width, channels), size = maps.shape, len(kernel)
    outputs = ((height - size) // step + 1) * ((width - size) // step + 1)
    spectrum = 2 * height * (width // 2 + 1)
    operations = spectrum * (size**2 + count * (2 + outputs / channels))
    if backend.is_tuned() and 2 * operations < count * outputs * size**2:
        return spectral(maps, kernel, step)
    return plain(maps, kernel, step)


def plain(
    maps: Float[Array, "N h w C"], kernel: Float[Array, "k k C G"], step: int
) -> Float[Array, "N y x G"]:
    return jax.lax.conv_general_dilated(
        maps.astype(kernel.dtype),
        kernel,
        (step, step),
        "VALID",
        None,
        None,
        ("NHWC", "HWIO", "NHWC"),
    )


def spectral(
    maps: Float[Array, "N h w C"], kernel: Float[Array, "k k C G"], step: int
) -> Float[Array, "N y x G"]:
    """The inverse transform of X * conj(K). It wraps around only in outputs that are not kept."""
    (count, height, width, channels), (size, *_, gates) = maps.shape, kernel.shape
    down, across = _waves(height, height), _waves(width // 2 + 1, width)
    basis = _parts(np.einsum("py,qx->qpyx", down, across), 2)
    # Plain matrix products, since `einsum` chooses orders that transpose the large arrays.
    of_kernel = basis[..., :size, :size].reshape(-1, size**2) @ kernel.reshape(size**2, -1)
    of_maps = jnp.einsum("qpryx,nyxc->qpnrc", basis, maps)
    turned = jnp.stack([of_maps[..., 1, :], -of_maps[..., 0, :]], -2)
    factors = einops.rearrange([of_maps, turned], "s q p n r c -> (q p) (s n) (r c)")
    products = factors @ of_kernel.reshape(-1, 2 * channels, gates)

    # Each frequency q stands for its mirror image too, unless it is its own.
    counts = np.where(2 * np.arange(len(across)) % width, 2, 1)[:, None] / (height * width)
    down = down[:, : height - size + 1 : step].conj()
    across = (counts * across)[:, : width - size + 1 : step]
    back = [_parts(down, 0), _parts(1j * down, 0)]
    back = einops.repeat(back, "s r p y -> q (r y) (p s)", q=len(across))
    rows = back @ products.reshape(len(across), 2 * height, -1)
    outputs = _parts(across, 1).reshape(2 * len(across), -1).T @ rows.reshape(2 * len(across), -1)
    return einops.rearrange(outputs, "x (y n g) -> n y x g", n=count, g=gates)


def window_means(
    starts: Float[np.ndarray, " windows"], width: float, length: int
) -> Float[np.ndarray, "windows length"]:
    """Multiplying by it averages an axis over each window. A part of a feature counts in part."""
    edges = np.clip(np.arange(length + 1), starts[:, None], starts[:, None] + width)
    return (np.diff(edges) / np.ptp(edges, axis=1, keepdims=True)).astype(np.float32)


def _waves(frequencies: int, length: int) -> Complex[np.ndarray, "frequencies length"]:
    return np.exp(-2j * np.pi * np.outer(range(frequencies), range(length)) / length)


def _parts(values: Complex[np.ndarray, "..."], axis: int) -> Float[np.ndarray, "..."]:
    return np.stack([values.real, values.imag], axis).astype(np.float32)
