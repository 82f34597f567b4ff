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
    (_, height, width, _), size = maps.shape, len(kernel)
    down, across = _waves(height, height), _waves(width // 2 + 1, width)
    basis = np.einsum("py,qx->qpyx", down, across)
    of_kernel = jnp.einsum("qpryx,yxcg->qprcg", _parts(basis[..., :size, :size], 2), kernel)
    of_maps = jnp.einsum("qpryx,nyxc->qpnrc", _parts(basis, 2), maps)
    turned = jnp.stack([of_maps[..., 1, :], -of_maps[..., 0, :]], -2)
    products = jnp.einsum("qpsnrc,qprcg->qpsng", jnp.stack([of_maps, turned], 2), of_kernel)

    # Each frequency q stands for its mirror image too, unless it is its own.
    counts = np.where(2 * np.arange(len(across)) % width, 2, 1)[:, None] / (height * width)
    down, across = (
        down[:, : height - size + 1 : step],
        (counts * across)[:, : width - size + 1 : step],
    )
    back = np.stack([_parts(down.conj(), 1), _parts(1j * down.conj(), 1)], 1)
    rows = jnp.einsum(
        "qpsry,qpsng->qryng", np.broadcast_to(back, (len(across), *back.shape)), products
    )
    return einops.rearrange(
        jnp.einsum("qrx,qryng->xyng", _parts(across, 1), rows), "x y n g -> n y x g"
    )


def _waves(frequencies: int, length: int) -> Complex[np.ndarray, "frequencies length"]:
    return np.exp(-2j * np.pi * np.outer(range(frequencies), range(length)) / length)


def _parts(values: Complex[np.ndarray, "..."], axis: int) -> Float[np.ndarray, "..."]:
    return np.stack([values.real, values.imag], axis).astype(np.float32)
